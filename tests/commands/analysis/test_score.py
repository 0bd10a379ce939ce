"""`fairseq-syntax score`, against sacrebleu, and its readers of logs and scores."""

import json

import pytest
from support.commands import run, spawn

from fairseq_syntax.errors import InputError
from fairseq_syntax.metrics.scorer import guess_language
from fairseq_syntax.metrics.system_output import read_output, read_scores

ENGLISH = (
    ["The dog runs across the field.", "", "A man, tired, sleeps on a bench.", "Yes, sir"],
    ["The dog runs over the field.", "Two girls play.", "A man sleeps on a bench.", "Yes, sir"],
    ["A dog runs across the meadow.", "Girls are playing.", "A tired man sleeps.", "Certainly"],
)
CHINESE = (
    ["一只狗在草地上跑。", "", "男人在2019年买了iPhone。"],
    ["一只狗在田野上跑。", "两个女孩在玩。", "这个男人在2019年买了一部iPhone。"],
)
LOG = """2024-05-01 10:00:00 | INFO | fairseq_cli.generate | loading model(s) from a.pt
S-10\tzehn
D-10\t-0.5\tten
 50%|#####     | 1/2 [00:01<00:01]\rD-1\t-0.1\tthe best one
D-1\t-0.9\ta worse one
S-0\tnull
H-0\t-1.0\t▁no
D-0\t-1.0
{}Generate test with beam=5: BLEU = 1.00
""".format("".join(f"D-{i}\t-inf\tD-{i} stays\n" for i in range(9, 1, -1)))


@pytest.fixture
def write(tmp_path):
    def write(text, name="hyp"):
        path = tmp_path / name
        path.write_bytes((text if isinstance(text, str) else "\n".join(text) + "\n").encode())
        return path

    return write


@pytest.fixture
def arguments(write):
    def arguments(hypotheses, *references):
        paths = [write(lines, f"ref{i}") for i, lines in enumerate(references)]
        return [write(hypotheses), *(word for path in paths for word in ("--ref", path))]

    return arguments


def score(*args):
    return run("fairseq-syntax", "score", *args)


@pytest.mark.parametrize(("texts", "flags"), [(ENGLISH, ""), (CHINESE, "-l en-zh")])
def test_bleu_and_chrf_equal_the_sacrebleu_command(arguments, texts, flags):
    args = arguments(*texts)
    ours = json.loads(score(*args, "--json --sentences"))
    command = ("sacrebleu", *args[2::2], "-i", args[0], flags, "-w 6")
    for name, theirs in zip(("bleu", "chrf"), json.loads(spawn(*command, "-m bleu chrf").stdout)):
        assert 0 < theirs["score"] == pytest.approx(ours[name], abs=1e-6)
        assert theirs["signature"] == ours["signatures"][name]
    theirs = [float(line) for line in spawn(*command, "-m bleu -sl -b").stdout.split()]
    assert [row["bleu"] for row in ours["sentences"]] == pytest.approx(theirs, abs=1e-6)


@pytest.mark.parametrize(
    ("flags", "tokenizer"),
    [("", "zh"), ("--lang zh-TW", "zh"), ("--lang en", "13a"), ("--tokenize char", "char")],
)
def test_the_table_names_the_tokeniser(arguments, flags, tokenizer):
    assert score(*arguments(*CHINESE), flags).count(f"|tok:{tokenizer}|") == 2


def test_only_a_main_script_picks_a_tokeniser():
    texts = ("犬が野原を走る。", "개가 달린다.", "狗在跑。", "The sign says 出口 in red.", "")
    assert [guess_language([text]) for text in texts] == ["ja", "ko", "zh", "", ""]


def test_sentence_scores_of_one_metric_are_a_file_of_scores(arguments, write, capsys):
    args = arguments(*ENGLISH)
    scores = read_scores(write(score(*args, "--metrics RIBES --sentences"), "scores"))
    assert len(scores) == 4
    assert sum(scores) / 4 == pytest.approx(json.loads(score(*args, "--json"))["ribes"], abs=1e-4)
    assert "RIBES: nrefs:2|" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("D-0\t-2\tfirst sample\nD-0\t-1\tlikelier\n", ["first sample"]),
        (LOG, ["", "the best one", *(f"D-{i} stays" for i in range(2, 10)), "ten"]),
        ("tea\ncafe\u0301\n", ["tea", "cafe\u0301"]),
        ("a do@@ g\n", ["a dog"]),
        ("H-1\t-1\tb\nH-0\t-1\ta\n", ["a", "b"]),
        ("D-0\t-1\t▁A ▁do g .\nD-1\t-1\t\n", ["A dog.", ""]),
        ("D-Day\tis here\n\nthe ▁ sign\n@@ x\n", ["D-Day\tis here", "", "the ▁ sign", "@@ x"]),
    ],
)
def test_text_and_logs_give_each_sentences_first_output_in_input_order(write, text, expected):
    assert read_output(write(text)) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("D-0\t-1\ta\nD-2\t-1\tc\n", r"no translation of sentence 1 \(1 missing\)"),
        ("D-0\t-1\ta\nS-1\tb\n", "no translation of sentence 1"),
        ("D-0\t-1\ta\nD-1\t-1\tb\nD-0\t-1\ta\n", "line 3: sentence 0 comes a second time"),
        ("S-0\ta\nD-0\t-1\ta\n" * 2, "line 3: sentence 0 comes a second time"),
        ("D-0\ta dog\n", "line 1: expected a score after D-0"),
        ("D-0\t-1\ta d2024-05-01 10:00:00 | INFO | x\n", "line 1: other output broke"),
        (LOG.partition("\n")[0], "without --quiet"),
    ],
)
def test_output_that_cannot_be_scored_is_refused(write, text, message):
    with pytest.raises(InputError, match=message):
        read_output(write(text))


def test_scores_are_finite_numbers(write):
    assert read_scores(write("\ufeff0.5\r\n -1e-2 \r\n\r\n")) == [0.5, -0.01]
    for line in ("nan", "inf", "0,5", "score"):
        with pytest.raises(InputError, match=f"line 2: expected a number .* found '{line}'"):
            read_scores(write(["1", line, "2"]))


@pytest.mark.parametrize(
    ("references", "flags", "message"),
    [
        ([["a", "b"]], "", "hyp has 1 sentences and .*ref0 has 2"),
        ([["a"]], "--metrics bleu,ter", "unknown metric 'ter'"),
        ([["a"]], "--tokenize 14a", "tokeniser must be one of"),
        ([["a"]], "--qe-model folder", "qe needs --qe-model and --source"),
        ([], "--metrics chrf", "chrf needs --ref"),
        ([], "", "pass --qe-model or --ref"),
    ],
)
def test_mistakes_get_a_message(arguments, references, flags, message):
    with pytest.raises(SystemExit, match=message):
        score(*arguments(["a"], *references), flags)
