"""`fairseq-syntax compare`, on systems whose differences are planted."""

import gzip
import json
import random
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import transformers
from scipy import stats
from support.commands import run, spawn

from fairseq_syntax.analysis.compare.groups import Lengths
from fairseq_syntax.analysis.compare.significance import holm, paired_t_test
from fairseq_syntax.syntax.conllu import format_graph
from fairseq_syntax.syntax.graph import Graph

SIZE = 120
SCORED = "old.en new.en --scores old.txt new.txt"


def write(name, lines):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")


def compare(*args):
    return json.loads(run("fairseq-syntax", "compare", *args, "--json"))


def groups(results, name="new.en"):
    system = results["systems"][name]
    return {group["name"]: group for group in system["lengths"] + system["relations"]}


@pytest.fixture(autouse=True)
def scores(tmp_path, monkeypatch):
    """The new system gains only on every fourth sentence, which has a relative clause."""
    monkeypatch.chdir(tmp_path)
    rng = random.Random(1)
    blocks = []
    for index in range(SIZE):
        extra = ["acl:relcl"] * (index % 4 == 0) + ["obj"] * (index % 3 == 0)
        relations = ["root", *extra, *["vocative"] * (index < 3), *["det"] * 20]
        rows = enumerate(relations[: 14 if index < 70 else 15], 1)
        blocks += [f"{n}\tw\t_\tX\t_\t_\t{int(n > 1)}\t{r}\t_\t_" for n, r in rows] + [""]
    write("src.conllu", blocks)
    words = ["a", "cat", "dog", "saw", "the", "big", "red", "ran"]
    references = [rng.choices(words, k=8) for _ in range(SIZE)]
    for name, noise in ("ref.en", 0), ("old.en", 0.3), ("new.en", 0.27), ("bad.en", 0.6):
        write(name, (" ".join(w if rng.random() >= noise else "x" for w in r) for r in references))
    old, new = (np.array([rng.gauss(0.5, 0.1) for _ in range(SIZE)]) for _ in range(2))
    new[::4] += 0.3
    write("old.txt", old)
    write("new.txt", new)
    return old, new


def test_the_t_test_equals_scipys(scores):
    test = compare(SCORED)["systems"]["new.en"]["differences"]["scores"]["t_test"]
    old, new = scores
    expected = stats.ttest_1samp(new - old, 0)
    assert (test["t"], test["p"]) == pytest.approx(tuple(expected))
    assert test["gain"] + test["margin"] == pytest.approx(expected.confidence_interval().high)
    assert test["gain"] / test["gain_sd"] * SIZE**0.5 == pytest.approx(test["t"])


def test_the_bootstrap_equals_the_sacrebleu_commands():
    results = compare("old.en new.en bad.en --ref ref.en --metrics bleu,chrf")
    theirs = spawn("sacrebleu", "ref.en -i old.en new.en bad.en -m bleu chrf --paired-bs -f text")
    ours = [d for system in results["systems"].values() for d in system["differences"].values()]
    assert [f"{d['bootstrap_p']:.4f}" for d in ours] == re.findall(r"p = (0\.\d{4})", theirs.stdout)
    assert [answer["verdict"] for answer in results["answers"].values()] == ["tie", "worse"]
    worse = results["systems"]["bad.en"]["differences"]["bleu"]
    assert worse["bootstrap_p_corrected"] == 2 * worse["bootstrap_p"]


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
    assert results["answers"]["new.en"]["verdict"] == "better"
    assert "unlike the rest: acl +0." in results["answers"]["new.en"]["where"]
    assert found["vocative"]["all"]["untested"] == "fewer than 10 sentences"
    system = results["systems"]["new.en"]
    assert [e["line"] - 1 for e in system["gained_most"]] == [*np.argsort(-gains)[:5]]
    assert [e["line"] - 1 for e in system["lost_most"]] == [*np.argsort(gains)[:5]]


def test_regression_to_the_mean_is_shown_and_not_believed(scores):
    old, new = scores[0], np.random.default_rng(0).permutation(scores[0])
    write("new.txt", new)
    results = compare(SCORED, "--source src.conllu")
    overall = results["systems"]["new.en"]["overall"]
    worst = np.argsort(old)[:36]
    assert overall["baseline_worst"]["system_mean"] == pytest.approx(new[worst].mean())
    assert overall["baseline_worst"]["t"] > 3 and overall["system_worst"]["t"] < -3
    assert groups(results)["obj"]["baseline_worst"]["count"] == sum(worst % 3 == 0)
    assert results["answers"]["new.en"]["verdict"] == "tie"
    assert results["answers"]["new.en"]["where"].startswith("No length or relation shows")


def test_the_terminal_has_the_tables_the_caveat_and_the_answer():
    text = run("fairseq-syntax", "compare", SCORED, "--source src.conllu --names a", "'b\x1b[2J'")
    (row,) = (line.split() for line in text.split("\n") if line.startswith("vocative"))
    assert row[1] == "3" and row[3:5] == ["too", "few"]
    assert "Too small to test, with fewer than 10 sentences: long (≥25), vocative." in text
    assert "regression to the mean" in text
    assert "b\\x1b[2J\n  This output is better" in text and "\x1b" not in text


def test_an_answer_needs_both_tests_to_agree():
    """Many short sentences gain a word, and as many words are lost in three long ones."""
    short, long = "a b c d e", " ".join(f"w{n}" for n in range(200))
    write("ref.en", [short] * 30 + [long] * 3)
    write("old.en", ["a b c d x"] * 30 + [long] * 3)
    write("new.en", [short] * 30 + [long.replace("w", "x", 10)] * 3)
    results = compare("old.en new.en --ref ref.en --metrics bleu")
    assert results["systems"]["new.en"]["differences"]["bleu"]["t_test"]["p"] < 0.001
    assert results["answers"]["new.en"]["verdict"] == "mixed"


def test_the_headline_names_its_metric_and_one_that_disagrees():
    """The new system has the right letters in the wrong words."""
    write("ref.en", (f"the dog{n} is running very quickly home" for n in range(30)))
    write("old.en", (f"the dog{n} is running x y" for n in range(30)))
    write("new.en", (f"thedog{n} isrunning veryquickly home" for n in range(30)))
    results = compare("old.en new.en --ref ref.en --metrics chrf,bleu")
    gain = results["systems"]["new.en"]["differences"]["bleu"]["corpus_gain"]
    start = "This output is better than the baseline's, by chrF."
    assert results["answers"]["new.en"]["headline"].startswith(
        f"{start} BLEU disagrees: {gain:.2f}"
    )
    assert gain < 0


def test_a_source_too_deep_to_draw_costs_only_its_drawing():
    chains = (Graph.chain(["w"] * 600), *[Graph.chain(["w"])] * (SIZE - 1))
    write("deep.conllu", (format_graph(replace(graph, is_fallback=False)) for graph in chains))
    write("new.txt", [9, *Path("old.txt").read_text().split()[1:]])
    (example,) = compare(SCORED, "--source deep.conllu -o out")["systems"]["new.en"]["gained_most"]
    assert (example["line"], example["source_tree"]) == (1, None)
    assert Path("out/report.html").exists()


def test_an_input_in_the_output_folder_stays():
    write("out/scores.txt", scores := Path("new.txt").read_text().split())
    compare("old.en new.en --scores old.txt out/scores.txt -o out")
    assert Path("out/scores.txt").read_text().split() == scores


def test_a_quality_model_stands_in_for_references(bert, corpus):
    transformers.set_seed(1)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(bert, num_labels=1)
    model.save_pretrained("qe")
    transformers.AutoTokenizer.from_pretrained(bert).save_pretrained("qe")
    old, new, text = (corpus / f"valid.{suffix}" for suffix in ("de", "en", "de"))
    results = compare(old, new, "--qe-model qe --cpu --source", corpus / "valid.de.conllu")
    scored = run("fairseq-syntax", "score", new, "--qe-model qe --cpu --json --source", text)
    assert [*results["scores"]] == ["qe"] and results["systems"]["valid.en"]["relations"]
    means = [scores["corpus"] for scores in results["scores"]["qe"].values()]
    assert means[0] != means[1] == json.loads(scored)["qe"]


def test_error_scores_turn_the_answer_round():
    assert compare(SCORED, "--lower-is-better")["answers"]["new.en"]["verdict"] == "worse"


def test_identical_systems_with_one_name():
    write("a/old.en", Path("old.en").read_text().splitlines())
    results = compare("a/old.en bad.en a/old.en --ref ref.en --metrics bleu")
    assert results["answers"]["old.en (2)"]["verdict"] == "identical"
    same, other = (results["systems"][n]["differences"]["bleu"] for n in ("old.en (2)", "bad.en"))
    assert same["bootstrap_p"] is None and same["t_test"]["p"] is None
    assert other["bootstrap_p_corrected"] == other["bootstrap_p"] < 0.01


def test_files_of_one_name_are_told_apart_by_folder():
    for folder in "ab":
        write(f"{folder}/hyp", Path("old.en").read_text().splitlines())
    results = compare("a/hyp b/hyp --scores old.txt new.txt")
    assert results["notes"] == ["Some files share a name, so the systems are called a/hyp, b/hyp."]
    assert results["answers"]["b/hyp"]["verdict"] == "better"


def test_a_test_set_too_small_to_test():
    write("one", ["a b c"])
    write("two", ["a b d"])
    results = compare("one two --ref two --source one")
    assert results["answers"]["two"]["verdict"] == "untested"
    assert "fewer than 10 sentences" in results["answers"]["two"]["headline"]
    assert results["systems"]["two"]["differences"]["bleu"]["bootstrap_p"] is None


def test_logs_and_files_as_windows_saves_them_give_the_same():
    flags = "--scores old.txt new.txt --names a b --source"
    expected = compare("old.en new.en", flags, "src.conllu")
    lines = enumerate(Path("new.en").read_text().splitlines())
    write("new.log", reversed([f"D-{index}\t-0.5\t{line}" for index, line in lines]))
    saved = b"\xef\xbb\xbf" + Path("src.conllu").read_bytes().rstrip().replace(b"\n", b"\r\n")
    Path("parses.gz").write_bytes(gzip.compress(saved))
    assert compare("old.en new.log", flags, "parses.gz") == expected


@pytest.mark.parametrize(
    ("flags", "content", "message"),
    [
        ("", "", "pass --ref, --qe-model or --scores"),
        ("--ref x", "a", "old.en has 120 sentences and x has 1"),
        ("--ref ref.en --source x", "a", "old.en has 120 sentences and x has 1"),
        ("--scores old.txt x", "1\nNaN", "x, line 2: expected a number"),
        ("--scores old.txt x", "1\n5e-201", "x, line 2: 5e-201 is too extreme"),
        ("--scores old.txt x", "-1e200", "x, line 1: -1e200 is too extreme"),
        ("--scores old.txt", "", "--scores needs 2 values"),
        ("--ref ref.en --names a a", "", "must all differ"),
        ("--ref ref.en --metrics ter", "", "unknown metric 'ter'"),
        ("--qe-model m", "", "needs --qe-model and --source"),
        ("--ref ref.en --length-bounds 3,5", "", "needs --source"),
        ("--ref ref.en --lower-is-better", "", "needs --scores"),
        ("--ref missing -o x", "", "x is not a folder"),
        ("--ref ref.en --probe x", "{\n,", "x, line 2: this is not JSON"),
        ("--ref ref.en --probe x", "[]", "x is not from probe"),
        ("--ref ref.en --probe x", '{"relations": {"obj": {"f1": NaN}}}', "'obj' is nan"),
        ("--ref ref.en --probe x", '{"relations": {"obj": {"f1": 1}}}', "needs a CoNLL-U --source"),
    ],
)
def test_mistakes_are_explained(flags, content, message):
    write("x", [content])
    with pytest.raises(SystemExit, match=message):
        compare("old.en new.en", flags)


@pytest.mark.parametrize(("unit", "ends"), [("слово ", (14, 24)), ("字", (25, 45))])
def test_the_bounds_are_the_papers_and_inclusive(unit, ends):
    sources = [unit * (end + more) for end in ends for more in (0, 1)]
    members = Lengths.of(sources).members(sources)
    assert [np.flatnonzero(band).tolist() for band in members.values()] == [[0], [1, 2], [3]]


def test_the_bounds_and_the_share_can_be_set():
    results = compare(SCORED, "--source src.conllu --length-bounds 3,14 --worst 50")
    assert groups(results)["long (≥15)"]["all"]["count"] == 50
    assert results["systems"]["new.en"]["overall"]["system_worst"]["count"] == 60


def test_holms_correction():
    assert holm([0.04, None, 0.01, 0.03, 0.9]) == pytest.approx([0.09, None, 0.04, 0.09, 0.9])
    assert holm([0.6, 0.7]) == [1, 1]


def test_a_constant_gain_is_not_tested(scores):
    assert paired_t_test(scores[0], scores[0] + 0.1).untested == "the same gain on every sentence"
