"""`fairseq-syntax compare` with several runs, a control and trees, and the tables that it saves."""

import csv
import json
import random
import shlex
from pathlib import Path
from statistics import fmean, stdev

import numpy as np
import pytest
import sacrebleu
from support.commands import run
from test_compare import compare, write

from fairseq_syntax.analysis.compare.corpus import pseudovalues
from fairseq_syntax.analysis.report.table_files import latex_text, to_csv

SIZE = 60
WORDS = ["a", "cat", "dog", "saw", "the", "big", "red", "ran"]
# Each run's share of wrong words.
NOISE = {"old": (0.6, 0.62, 0.58), "new": (0.1, 0.11, 0.09), "fake": (0.1, 0.12, 0.08)}
NOISE |= {"seed": (0.5, 0.2, 0.75), "weak": (0.5, 0.52, 0.48)}


def lines(name):
    return Path(name).read_text("utf-8").splitlines()


def systems(*names):
    return " ".join(f"--system {name} {name}0 {name}1 {name}2" for name in names)


def records(name):
    with open(name, encoding="utf-8-sig", newline="") as file:
        return [*csv.DictReader(file)]


def tree(line):
    return f"(ROOT (S {' '.join(f'(NN {word})' for word in line.split())}))"


@pytest.fixture(autouse=True)
def outputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = random.Random(1)
    references = [rng.choices(WORDS, k=rng.randint(8, 20)) for _ in range(SIZE)]
    write("ref", map(" ".join, references))
    for name, shares in NOISE.items():
        for n, share in enumerate(shares):
            spoilt = ([w if rng.random() > share else "x" for w in r] for r in references)
            write(f"{name}{n}", map(" ".join, spoilt))


BLEU = "--ref ref --metrics bleu"


def test_a_system_has_the_mean_and_deviation_of_its_runs():
    results = compare(systems("old", "new"), BLEU)
    bleus = [sacrebleu.corpus_bleu(lines(f"new{n}"), [lines("ref")]).score for n in range(3)]
    scores = results["run_scores"]["bleu"]["new"]
    assert [own["corpus"] for own in scores["runs"]] == pytest.approx(bleus)
    assert (scores["mean"], scores["sd"]) == pytest.approx((fmean(bleus), stdev(bleus)))
    assert results["scores"]["bleu"]["new"]["corpus"] == scores["mean"]
    difference = results["systems"]["new"]["differences"]["bleu"]
    assert difference["corpus_test"]["gain"] == pytest.approx(difference["corpus_gain"])
    said = results["answers"]["new"]
    assert said["helped"] and said["headline"] == "Yes: it is better than the baseline, by BLEU."


def test_a_lucky_seed_is_a_better_output_and_not_a_better_system():
    text = run("fairseq-syntax", "compare", "old0 seed1", BLEU)
    assert "This output is better" in text and "only of those two outputs" in text
    assert "syntax help" not in text and "Yes" not in text
    said = compare("old0 seed1", BLEU)["answers"]["seed1"]
    assert (said["verdict"], said["scope"], said["helped"]) == ("better", "outputs", False)

    results = compare(systems("old", "seed"), BLEU, "--source ref")
    assert results["answers"]["seed"]["verdict"] == "tie"
    assert results["answers"]["seed"]["where"].startswith("No length shows a significant")


@pytest.mark.parametrize(
    ("names", "helped", "headline"),
    [
        ("old new weak", True, "Yes: it is better than the baseline, and better than the control,"),
        ("old new fake", False, "Not measurably: it is better than the baseline, and not measur"),
        ("fake new old", False, "Not measurably: it is not measurably different from the baseline"),
        ("old weak new", False, "No: it is "),
    ],
)
def test_syntax_is_credited_only_with_what_it_gains_over_the_control(names, helped, headline):
    _, name, control = names.split()
    results = compare(systems(*names.split()), BLEU, "--control", control)
    said, means = results["answers"][name], results["scores"]["bleu"]
    assert said["helped"] == helped and said["headline"].startswith(headline)
    gain = results["over_control"][name]["differences"]["bleu"]["corpus_gain"]
    assert gain == means[name]["corpus"] - means[control]["corpus"]
    assert not results["answers"][control]["helped"]
    assert results["answers"][control]["headline"].startswith("The control is")


def test_single_runs_earn_no_credit_over_a_control():
    text = run(
        "fairseq-syntax",
        "compare",
        systems("old"),
        "--system a new0 --system b weak0",
        BLEU,
        "--control b",
    )
    assert "This output is better than the baseline's, and better than the control's," in text
    assert "syntax help" not in text


def test_one_run_and_several_go_together():
    flags = "old0 --names old --system new new0 new1 new2 --system one fake0", BLEU
    results = compare(*flags)
    several, one = (results["systems"][name]["differences"]["bleu"] for name in ("new", "one"))
    assert several["bootstrap_p"] is None and one["corpus_test"] is None
    assert max(several["corpus_test"]["p_corrected"], one["bootstrap_p_corrected"]) < 0.05
    assert [said["scope"] for said in results["answers"].values()] == ["systems", "outputs"]
    assert "There is one run of old." in run("fairseq-syntax", "compare", *flags)


def test_flags_may_stand_between_the_files():
    assert compare("old0", BLEU, "new0") == compare("old0 new0", BLEU)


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


def test_the_jackknife_gives_the_error_that_a_bootstrap_does():
    metric, texts = sacrebleu.BLEU(references=[lines("ref")]), lines("weak0")
    values = pseudovalues(metric, texts)
    score = metric.corpus_score(texts, None, n_bootstrap=1000)
    assert values.mean() == pytest.approx(score.score)
    assert 1.96 * values.std(ddof=1) / SIZE**0.5 == pytest.approx(score._ci, rel=0.1)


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
    assert "<h1>Did syntax help" in report and "_50% against weak</h2>" in report

    assert Path("out/control-length-worst-1.svg").exists()
    compare("old0 new0", BLEU, "-o out")
    assert not [*Path("out").glob("*.svg")]
    assert "not of two systems" in Path("out/table-scores.tex").read_text("utf-8")


@pytest.mark.parametrize(
    ("text", "latex"),
    [
        ("[a] *b", "{[}a] {*}b"),
        ("a---b\n", r"a-{}-{}-b\textbackslash{}n"),
        ("^^5c~#$", r"\textasciicircum{}\textasciicircum{}5c\textasciitilde{}\#\$"),
        ("≤3–4 <", r"$\leq$3--4 \textless{}"),
    ],
)
def test_latex_prints_text_as_it_is(text, latex):
    assert latex_text(text) == latex


@pytest.mark.parametrize("name", ["=A1", "+1", "-1", "@SUM(A1)", " =A1", "＝A1", "007", '"=A1'])
def test_a_spreadsheet_takes_names_for_text_and_numbers_for_numbers(name):
    text = to_csv([{"name": name, "gain": -1.5}]).removeprefix("\ufeff")
    assert [*csv.reader(text.splitlines(), quoting=csv.QUOTE_NONNUMERIC)][1] == [f"'{name}", -1.5]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("", "give a baseline and at least one system"),
        ("--system a old0 old1", "give a baseline and at least one system"),
        ("old0 --system new0", "--system new0 has no file"),
        ("old0 --system a new0 ./new0", "has a file twice"),
        ("old0 --system a new0 --system a new1", "two systems are called 'a'"),
        ("--system old0 old1 --system a new0", "--system old0 begins with a file"),
        ("old0 --system a new0 line", "old0 has 60 sentences and line has 1"),
        ("old0 --system a new0 new1 --scores x y", "--scores needs 3 values"),
        ("old0 --system a new0 --names b c", "--names needs 1 values"),
        ("old0 new0 fake0 --control old0", "not a system after the baseline: new0, fake0"),
        ("old0 new0 --control new0", "needs a third system"),
        ("old0 new0 --trees a trees", "--trees a is not a system: old0, new0"),
        ("old0 --system a new0 new1 --trees a trees", "one file for each run, so 2, and got 1"),
        ("old0 new0 --trees new0 short", "short has 1 trees for 60 translations"),
        ("old0 new0 --trees new0 trees", "most trees of trees are not of their translations"),
        ("old0 new0 --trees new0 broken", "broken, line 2"),
    ],
)
def test_mistakes_are_explained(flags, message):
    write("short", ["(S (NN a))"])
    write("line", ["a"])
    write("broken", ["(S (NN a))", "(S (NN a)"])
    write("trees", map(tree, lines("old0")))
    with pytest.raises(SystemExit, match=message):
        compare(flags, BLEU)
