"""`fairseq-syntax compare`, on systems whose differences are planted."""

import csv
import json
import random
import re
import shlex
from dataclasses import replace
from pathlib import Path
from statistics import fmean, stdev

import numpy as np
import pytest
import sacrebleu
import transformers
from scipy import stats
from support.commands import run, spawn

from fairseq_syntax.syntax.conllu import format_graph
from fairseq_syntax.syntax.graph import Graph

SIZE = 120
SCORED = "old0 new0 --scores old.txt new.txt"
BLEU = "--ref ref --metrics bleu"
WORDS = ["a", "cat", "dog", "saw", "the", "big", "red", "ran"]
# Each run's share of wrong words.
NOISE = {"old": (0.6, 0.62, 0.58), "new": (0.1, 0.11, 0.09), "fake": (0.1, 0.12, 0.08)}
NOISE |= {"seed": (0.5, 0.2, 0.75), "weak": (0.5, 0.52, 0.48)}


def write(name, lines):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")


def lines(name):
    return Path(name).read_text("utf-8").splitlines()


def compare(*args):
    return json.loads(run("fairseq-syntax", "compare", *args, "--json"))


def systems(*names):
    return " ".join(f"--system {name} {name}0 {name}1 {name}2" for name in names)


def groups(results, name="new0"):
    system = results["systems"][name]
    return {group["name"]: group for group in system["lengths"] + system["relations"]}


def records(name):
    with open(name, encoding="utf-8-sig", newline="") as file:
        return [*csv.DictReader(file)]


def tree(line):
    return f"(ROOT (S {' '.join(f'(NN {word})' for word in line.split())}))"


@pytest.fixture(autouse=True)
def scores(tmp_path, monkeypatch):
    """By `new.txt`, only every fourth sentence gains, and it has a relative clause."""
    monkeypatch.chdir(tmp_path)
    rng = random.Random(1)
    blocks = []
    for index in range(SIZE):
        extra = ["acl:relcl"] * (index % 4 == 0) + ["obj"] * (index % 3 == 0)
        relations = ["root", *extra, *["vocative"] * (index < 3), *["det"] * 20]
        rows = enumerate(relations[: 14 if index < 70 else 15], 1)
        blocks += [f"{n}\tw\t_\tX\t_\t_\t{int(n > 1)}\t{r}\t_\t_" for n, r in rows] + [""]
    write("src.conllu", blocks)
    references = [rng.choices(WORDS, k=rng.randint(8, 20)) for _ in range(SIZE)]
    write("ref", map(" ".join, references))
    for name, shares in NOISE.items():
        for n, share in enumerate(shares):
            spoilt = ([w if rng.random() > share else "x" for w in r] for r in references)
            write(f"{name}{n}", map(" ".join, spoilt))
    old, new = (np.array([rng.gauss(0.5, 0.1) for _ in range(SIZE)]) for _ in range(2))
    new[::4] += 0.3
    write("old.txt", old)
    write("new.txt", new)
    return old, new


def test_the_t_test_equals_scipys(scores):
    test = compare(SCORED)["systems"]["new0"]["differences"]["scores"]["t_test"]
    old, new = scores
    expected = stats.ttest_1samp(new - old, 0)
    assert (test["t"], test["p"]) == pytest.approx(tuple(expected))
    assert test["gain"] + test["margin"] == pytest.approx(expected.confidence_interval().high)
    assert test["gain"] / test["gain_sd"] * SIZE**0.5 == pytest.approx(test["t"])


def test_the_bootstrap_equals_the_sacrebleu_commands():
    results = compare("new0 fake0 old0 --ref ref --metrics bleu,chrf")
    theirs = spawn("sacrebleu", "ref -i new0 fake0 old0 -m bleu chrf --paired-bs -f text")
    ours = [d for system in results["systems"].values() for d in system["differences"].values()]
    assert [f"{d['bootstrap_p']:.4f}" for d in ours] == re.findall(r"p = (0\.\d{4})", theirs.stdout)
    assert [answer["verdict"] for answer in results["answers"].values()] == ["tie", "worse"]
    assert ours[2]["bootstrap_p_corrected"] == 2 * ours[2]["bootstrap_p"]


def test_a_planted_gain_is_found_where_it_is(scores):
    write("probe.json", [json.dumps({"relations": {"acl": {"f1": 61.5, "count": 9}}})])
    results = compare(SCORED, "--source src.conllu --probe probe.json")
    found, gains = groups(results), scores[1] - scores[0]
    assert {name: group["all"]["count"] for name, group in found.items()} == {
        "short (≤14)": 70,
        "medium (15–24)": 50,
        "long (≥25)": 0,
        "det": 120,
        "obj": 40,
        "acl": 30,
        "vocative": 3,
    }
    assert found["acl"]["all"]["gain"] == pytest.approx(gains[::4].mean())
    assert found["acl"]["all"]["p_corrected"] == pytest.approx(5 * found["acl"]["all"]["p"], abs=0)
    assert [n for n, g in found.items() if (g["contrast_p_corrected"] or 1) < 0.05] == ["acl"]
    assert (found["acl"]["probe_f1"], found["obj"]["probe_f1"]) == (61.5, None)
    assert results["answers"]["new0"]["verdict"] == "better"
    assert results["answers"]["new0"]["where"].endswith("other sentences for: acl.")
    assert found["vocative"]["all"]["untested"] == "fewer than 10 sentences"
    system = results["systems"]["new0"]
    assert [e["line"] - 1 for e in system["gained_most"]] == [*np.argsort(-gains)[:5]]
    assert [e["line"] - 1 for e in system["lost_most"]] == [*np.argsort(gains)[:5]]


def test_regression_to_the_mean_is_shown_and_not_believed(scores):
    old, new = scores[0], np.random.default_rng(0).permutation(scores[0])
    write("new.txt", new)
    results = compare(SCORED, "--source src.conllu")
    overall = results["systems"]["new0"]["overall"]
    worst = np.argsort(old)[:36]
    assert overall["baseline_worst"]["system_mean"] == pytest.approx(new[worst].mean())
    assert overall["baseline_worst"]["t"] > 3 and overall["system_worst"]["t"] < -3
    assert groups(results)["obj"]["baseline_worst"]["count"] == sum(worst % 3 == 0)
    assert results["answers"]["new0"]["verdict"] == "tie"
    assert not results["answers"]["new0"]["where"]


def test_the_terminal_has_the_tables_and_the_answer_but_not_the_worst_sentences():
    text = run("fairseq-syntax", "compare", SCORED, "--source src.conllu --names a", "'b\x1b[2J'")
    assert re.search(r"^vocative +3 +\S+ +too few", text, re.M)
    assert re.search(r"^ +b\\x1b\[2J .* better$", text, re.M)
    assert "b\\x1b[2J: This output is better" in text and "only of those two outputs" in text
    assert "\x1b" not in text and "worst" not in text


def test_an_answer_needs_both_tests_to_agree():
    """Many short sentences gain a word, and as many words are lost in three long ones."""
    short, long = "a b c d e", " ".join(f"w{n}" for n in range(200))
    write("ref", [short] * 30 + [long] * 3)
    write("old0", ["a b c d x"] * 30 + [long] * 3)
    write("new0", [short] * 30 + [long.replace("w", "x", 10)] * 3)
    results = compare("old0 new0 --ref ref --metrics bleu")
    assert results["systems"]["new0"]["differences"]["bleu"]["t_test"]["p"] < 0.001
    assert results["answers"]["new0"]["verdict"] == "mixed"


def test_the_headline_names_its_metric_and_one_that_disagrees():
    """The new system has the right letters in the wrong words."""
    write("ref", (f"the dog{n} is running very quickly home" for n in range(30)))
    write("old", (f"the dog{n} is running x y" for n in range(30)))
    write("new", (f"thedog{n} isrunning veryquickly home" for n in range(30)))
    headline = compare("old new --ref ref --metrics chrf,bleu")["answers"]["new"]["headline"]
    assert headline == "This output is better than the baseline, by chrF; BLEU disagrees."


def test_a_source_too_deep_to_draw_costs_only_its_drawing():
    chains = (Graph.chain(["w"] * 600), *[Graph.chain(["w"])] * (SIZE - 1))
    write("deep.conllu", (format_graph(replace(graph, is_fallback=False)) for graph in chains))
    write("new.txt", [9, *Path("old.txt").read_text().split()[1:]])
    (example,) = compare(SCORED, "--source deep.conllu -o out")["systems"]["new0"]["gained_most"]
    assert (example["line"], example["source_tree"]) == (1, None)
    assert Path("out/report.html").exists()


def test_an_input_in_the_output_folder_stays():
    write("out/scores.txt", scores := Path("new.txt").read_text().split())
    compare("old0 new0 --scores old.txt out/scores.txt -o out")
    assert Path("out/scores.txt").read_text().split() == scores


def test_a_quality_model_stands_in_for_references(bert, corpus):
    transformers.set_seed(1)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(bert, num_labels=1)
    model.save_pretrained("qe")
    transformers.AutoTokenizer.from_pretrained(bert).save_pretrained("qe")
    write("qe/model_args.json", ['{"max_seq_length": 30}'])
    old, new, text = (corpus / f"valid.{suffix}" for suffix in ("de", "en", "de"))
    results = compare(old, new, "--qe-model qe --cpu --source", corpus / "valid.de.conllu")
    scored = run("fairseq-syntax", "score", new, "--qe-model qe --cpu --json --source", text)
    assert [*results["scores"]] == ["qe"] and results["systems"]["valid.en"]["relations"]
    means = [scores["corpus"] for scores in results["scores"]["qe"].values()]
    assert means[0] != means[1] == json.loads(scored)["qe"]


def test_error_scores_turn_the_answer_round():
    assert compare(SCORED, "--lower-is-better")["answers"]["new0"]["verdict"] == "worse"


def test_identical_outputs_are_not_tested_and_files_of_one_name_are_told_apart():
    write("a/hyp", lines("old0"))
    write("b/hyp", lines("new0"))
    results = compare("a/hyp b/hyp a/hyp", BLEU)
    verdicts = {name: answer["verdict"] for name, answer in results["answers"].items()}
    assert verdicts == {"b/hyp": "better", "a/hyp (2)": "identical"}
    other, same = (system["differences"]["bleu"] for system in results["systems"].values())
    assert same["bootstrap_p"] is None and same["t_test"]["p"] is None
    assert other["bootstrap_p_corrected"] == other["bootstrap_p"] < 0.01


def test_a_test_set_too_small_to_test():
    write("one", ["a b c"])
    write("two", ["a b d"])
    results = compare("one two --ref two --source one")
    assert results["answers"]["two"]["verdict"] == "untested"
    assert results["systems"]["two"]["differences"]["bleu"]["bootstrap_p"] is None


def test_the_bounds_and_the_share_can_be_set():
    results = compare(SCORED, "--source src.conllu --length-bounds 3,14 --worst 50")
    assert groups(results)["long (≥15)"]["all"]["count"] == 50
    assert results["systems"]["new0"]["overall"]["system_worst"]["count"] == 60


def test_a_system_has_the_mean_and_deviation_of_its_runs():
    results = compare(systems("old", "new"), BLEU)
    bleus = [sacrebleu.corpus_bleu(lines(f"new{n}"), [lines("ref")]).score for n in range(3)]
    scores = results["run_scores"]["bleu"]["new"]
    assert [own["corpus"] for own in scores["runs"]] == pytest.approx(bleus)
    assert (scores["mean"], scores["sd"]) == pytest.approx((fmean(bleus), stdev(bleus)))
    assert results["scores"]["bleu"]["new"]["corpus"] == scores["mean"]
    difference = results["systems"]["new"]["differences"]["bleu"]
    assert difference["corpus_test"]["gain"] == pytest.approx(difference["corpus_gain"])
    assert results["answers"]["new"]["helped"]
    assert results["answers"]["new"]["headline"].startswith("This system is better")


def test_a_lucky_seed_is_a_better_output_and_not_a_better_system():
    said = compare("old0", BLEU, "seed1")["answers"]["seed1"]  # Flags may stand between files.
    assert (said["verdict"], said["scope"], said["helped"]) == ("better", "outputs", False)
    assert compare(systems("old", "seed"), BLEU)["answers"]["seed"]["verdict"] == "tie"


@pytest.mark.parametrize(
    ("flags", "verdicts", "helped"),
    [
        (systems("old", "new", "weak"), ["better", "better"], True),
        (systems("old", "new", "fake"), ["better", "tie"], False),
        (systems("fake", "new", "old"), ["tie", "better"], False),
        (f"{systems('old')} --system new new0 --system weak weak0", ["better", "better"], False),
    ],
)
def test_syntax_is_credited_only_with_what_its_runs_gain_over_the_control(flags, verdicts, helped):
    control = flags.split("--system")[-1].split()[0]
    results = compare(flags, BLEU, "--control", control)
    said, means = results["answers"]["new"], results["scores"]["bleu"]
    assert [said["verdict"], said["control_verdict"], said["helped"]] == [*verdicts, helped]
    gain = results["over_control"]["new"]["differences"]["bleu"]["corpus_gain"]
    assert gain == means["new"]["corpus"] - means[control]["corpus"]
    assert not results["answers"][control]["helped"]


def test_one_run_and_several_go_together():
    flags = "old0 --names old --system new new0 new1 new2 --system one fake0", BLEU
    results = compare(*flags)
    several, one = (results["systems"][name]["differences"]["bleu"] for name in ("new", "one"))
    assert several["bootstrap_p"] is None and one["corpus_test"] is None
    assert max(several["corpus_test"]["p_corrected"], one["bootstrap_p_corrected"]) < 0.05
    assert [said["scope"] for said in results["answers"].values()] == ["systems", "outputs"]
    assert "one run against several" in run("fairseq-syntax", "compare", *flags)


def test_a_run_counts_once_however_it_is_repeated():
    for name in ("old0", "new0"):
        write(f"{name}.copy", lines(name))
        write(f"{name}.log", (f"D-{n}\t-1\t{line}" for n, line in enumerate(lines(name))))
    results = compare("--system a old0 old0.copy old0.log --system b new0 new0.copy new0.log", BLEU)
    assert results["answers"] == compare("old0 new0 --names a b", BLEU)["answers"]
    assert not results["answers"]["b"]["helped"]
    assert results["notes"][0] == "old0.copy repeats old0, so it is no further run of a."
    some = compare("old0 --system b new0 new0.log new1", BLEU)
    assert some["systems"] == compare("old0 --system b new0 new1", BLEU)["systems"]


def test_an_example_shows_the_typical_run_with_its_own_tree():
    for n in range(3):
        rows = [f"{index}\t{tree(line)}" for index, line in enumerate(lines(f"seed{n}"))]
        write(f"trees{n}", reversed(rows))
        write(f"json{n}", (json.dumps({"text": x, "tree": tree(x)}) for x in lines(f"old{n}")))
    flags = "--system old json0 json1 json2 --trees seed trees0 trees1 trees2"
    results = compare(flags, systems("seed"), BLEU)
    runs = np.array([own["sentences"] for own in results["run_scores"]["bleu"]["seed"]["runs"]])
    examples = results["systems"]["seed"]["gained_most"]
    assert len(examples) == 5
    for example in examples:
        index, number = example["line"] - 1, example["system_run"] - 1
        assert runs[number, index] == np.median(runs[:, index])
        assert example["system"] == lines(f"seed{number}")[index]
        assert example["system_tree"] == tree(example["system"])
        assert example["baseline_tree"] == tree(example["baseline"])


def test_outputs_need_no_trees_and_empty_lines_have_none():
    write("old", (json.dumps({"text": line}) for line in lines("old0")))
    write("new", ["", *lines("new0")[1:]])
    write("trees", ["", *map(tree, lines("new0")[1:])])
    system = compare("old new --trees new trees", BLEU)["systems"]["new"]
    best, empty = system["gained_most"][0], system["lost_most"][0]
    assert (best["baseline_tree"], best["system_tree"]) == (None, tree(best["system"]))
    assert (empty["line"], empty["system_tree"]) == (1, None)


def test_the_tables_hold_the_results_and_names_stay_text():
    name = "=1+1 & \\input{x}_50%"
    flags = shlex.join(["--system", name, "new0", "new1"]), systems("weak"), "--control weak"
    results = compare(systems("old"), *flags, BLEU, "--source ref --figure-format svg -o out")
    scores = results["run_scores"]["bleu"][name]
    gains = [results[key][name]["differences"]["bleu"] for key in ("systems", "over_control")]
    row = records("out/table-scores.csv")[1]
    assert (row["system"], row["runs"], float(row["sd"])) == (f"'{name}", "2", scores["sd"])
    assert float(row["p_corrected_over_control"]) == gains[1]["corpus_test"]["p_corrected"]
    short = results["over_control"][name]["lengths"][0]
    row = records("out/table-groups.csv")[-3]
    assert (row["baseline"], row["group"]) == ("weak", short["name"])
    assert float(row["gain"]) == short["all"]["gain"]

    escaped = r"=1+1 \& \textbackslash{}input\{x\}\_50\%"
    (row,) = (line.split(" & ") for line in lines("out/table-scores.tex") if escaped in line)
    assert row[1:4] == [escaped, "2", rf"${scores['mean']:.2f} \pm {scores['sd']:.2f}$"]
    assert row[4::2] == [f"${gain['corpus_gain']:+.2f}$" for gain in gains]
    assert f"{escaped} & weak & {escaped}" in Path("out/table-groups.tex").read_text("utf-8")
    report = Path("out/report.html").read_text("utf-8")
    assert "<h1>Do these systems" in report and "_50% against weak</h2>" in report

    assert Path("out/control-length-worst-1.svg").exists()
    compare("old0 new0", BLEU, "-o out")
    assert not [*Path("out").glob("*.svg")]
    assert "not of two systems" in Path("out/table-scores.tex").read_text("utf-8")


@pytest.mark.parametrize(
    ("flags", "content", "message"),
    [
        ("new0", "", "pass --qe-model or --ref or --scores"),
        ("new0 --ref x", "a", "old0 has 120 sentences and x has 1"),
        ("new0 --ref ref --source x", "a", "old0 has 120 sentences and x has 1"),
        ("new0 --scores old.txt x", "1", "new0 has 120 sentences and x has 1"),
        ("new0 --scores old.txt x", "1\n5e-201", "x, line 2: 5e-201 is too extreme"),
        ("new0 --scores old.txt x", "-1e200", "x, line 1: -1e200 is too extreme"),
        ("--system a new0 new1 --scores x x", "", "--scores needs 3 values"),
        ("new0 --ref ref --length-bounds 3,5", "", "needs --source"),
        ("new0 --ref ref --lower-is-better", "", "needs --scores"),
        ("new0 --ref missing -o x/inside", "", "x is not a folder"),
        ("new0 --ref ref --probe x", "{\n,", "x, line 2: this is not JSON"),
        ("new0 --ref ref --probe x", "[]", "x is not from probe"),
        ("new0 --ref ref --probe x", '{"relations": {"obj": {"f1": NaN}}}', "not from probe"),
        ("new0 --ref ref --probe x", '{"relations": {"obj": {"f1": 1}}}', "a CoNLL-U --source"),
        ("", "", "give a baseline and at least one system"),
        ("--system a", "", "--system a: give the system's name first"),
        ("--system new0 new1", "", "--system new0: give the system's name first"),
        ("--system a new0 --system a new1", "", "must all differ"),
        ("--system a new0 --names b c", "", "--names needs 1 values"),
        ("new0 fake0 --control old0", "", "after the baseline"),
        ("new0 --control new0", "", "two or more systems"),
        ("new0 --ref ref --trees a x", "", "--trees a must name a system"),
        ("new0 --ref ref --trees new0 x x", "", "a file for each run"),
        ("new0 --ref ref --trees new0 x", "(S (N a))", "x has 1 trees for 120 translations"),
        ("new0 --ref ref --trees new0 x", "(S (N a))\n" * SIZE, "not of their translations"),
        ("new0 --ref ref --trees new0 x", "(S (N a))\n(S (N a)", "x, line 2"),
    ],
)
def test_mistakes_are_explained(flags, content, message):
    write("x", [content])
    with pytest.raises(SystemExit, match=message):
        compare("old0", flags)
