"""`fairseq-syntax score` agrees with sacrebleu, and reads its files as meant or refuses them."""

import json
import unicodedata
from itertools import islice

import pytest
from sacrebleu.metrics import BLEU
from sacremoses import MosesTokenizer
from support.commands import run, spawn
from support.small_corpus import write

from fairseq_syntax.errors import InputError
from fairseq_syntax.metrics.scorer import guess_language
from fairseq_syntax.metrics.system_output import read_output, read_scores
from fairseq_syntax.metrics.text_form import find_fault
from fairseq_syntax.syntax.conllu import format_graph, read_graphs
from fairseq_syntax.syntax.graph import Graph
from fairseq_syntax.syntax.tree import Tree

REFERENCES = ["The dog, tired, sleeps on a bench.", "Two girls don't play in the park."]
TEXT = [*REFERENCES, "Our café is open."]
DECOMPOSED = [unicodedata.normalize("NFD", line) for line in TEXT]
FRENCH = ["L'homme dort.", "Elle aime l'eau."]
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
def files(tmp_path):
    def files(output, *references):
        paths = [write(tmp_path / f"r{n}", lines) for n, lines in enumerate(references)]
        return [write(tmp_path / "output", output), *(x for path in paths for x in ("--ref", path))]

    return files


@pytest.fixture
def score(files):
    def score(*texts, flags=""):
        return json.loads(run("fairseq-syntax", "score", *files(*texts), flags, "--json"))

    return score


@pytest.mark.parametrize(("texts", "flags"), [(ENGLISH, ""), (CHINESE, "-l en-zh")])
def test_bleu_and_chrf_equal_the_sacrebleu_command(files, score, texts, flags):
    args, ours = files(*texts), score(*texts, flags="--sentences")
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
def test_the_table_names_the_tokeniser(files, flags, tokenizer):
    assert run("fairseq-syntax", "score", *files(*CHINESE), flags).count(f"|tok:{tokenizer}|") == 2


def test_only_a_main_script_picks_a_tokeniser():
    texts = ("犬が野原を走る。", "개가 달린다.", "狗在跑。", "The sign says 出口 in red.", "")
    assert [guess_language([text]) for text in texts] == ["ja", "ko", "zh", "", ""]


def test_sentence_scores_of_one_metric_are_a_file_of_scores(files, score, tmp_path, capsys):
    printed = run("fairseq-syntax", "score", *files(*ENGLISH), "--metrics RIBES --sentences")
    scores = read_scores(write(tmp_path / "scores", printed.splitlines()))
    assert len(scores) == 4
    assert sum(scores) / 4 == pytest.approx(score(*ENGLISH)["ribes"], abs=1e-4)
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
def test_text_and_logs_give_each_sentences_first_output_in_input_order(tmp_path, text, expected):
    (tmp_path / "output").write_bytes(text.encode())
    assert read_output(tmp_path / "output") == expected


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
def test_output_that_cannot_be_scored_is_refused(tmp_path, text, message):
    (tmp_path / "output").write_bytes(text.encode())
    with pytest.raises(InputError, match=message):
        read_output(tmp_path / "output")


def test_scores_are_finite_numbers(tmp_path):
    assert read_scores(write(tmp_path / "a", ["\ufeff0.5\r", " -1e-2 \r", "\r"])) == [0.5, -0.01]
    for line in ("nan", "inf", "0,5", "score"):
        with pytest.raises(InputError, match=f"line 2: expected a number .* found '{line}'"):
            read_scores(write(tmp_path / "a", ["1", line, "2"]))


@pytest.mark.parametrize(
    ("references", "flags", "message"),
    [
        ([["a", "b"]], "", "output has 1 sentences and .*r0 has 2"),
        ([["a"]], "--metrics bleu,ter", "unknown metric 'ter'"),
        ([["a"]], "--tokenize 14a", "tokeniser must be one of"),
        ([["a"]], "--qe-model folder", "qe needs --qe-model and --source"),
        ([], "--metrics chrf", "chrf needs --ref"),
        ([], "", "pass --qe-model or --ref"),
    ],
)
def test_mistakes_get_a_message(score, references, flags, message):
    with pytest.raises(SystemExit, match=message):
        score(["a"], *references, flags=flags)


@pytest.mark.parametrize("flags", ["", "--lang {}"])
@pytest.mark.parametrize(
    ("language", "text"),
    [("th", "แมวกินปลาทุกวันที่บ้าน"), ("km", "ឆ្មាស៊ីត្រីរាល់ថ្ងៃ"), ("my", "ကြောင်ငါးစားသည်")],
)
def test_a_script_without_spaces_is_scored_by_character(score, language, text, flags):
    scores = score([text[:-1]], [text], flags=flags.format(language))
    assert scores["bleu"] == BLEU(tokenize="char").corpus_score([text[:-1]], [[text]]).score > 80
    assert scores["ribes"] > 50


def test_a_blank_line_is_a_missing_reference_not_a_short_one(score):
    output = [REFERENCES[0], "Two girls"]
    alone, both = score(output, REFERENCES), score(output, REFERENCES, [REFERENCES[0], ""])
    assert both["bleu"] == alone["bleu"] < 100


@pytest.mark.parametrize(
    "flags", ["--nbest 1", "--nbest 3", "--format json", "--nbest 2 --format json"]
)
def test_whatever_translate_writes_is_read(corpus, tree_model, score, flags):
    def translate(more):
        output = run("fairseq-syntax", "translate", tree_model, corpus / "test.de", more)
        return output.splitlines()

    assert score(translate(flags), translate(""))["chrf"] == 100


@pytest.mark.parametrize("flags", ["--format json", "--format tree --nbest 2"])
def test_evalb_reads_it_too(corpus, tree_model, tmp_path, flags):
    for name, more in (("gold", "--format tree"), ("test", flags)):
        output = run("fairseq-syntax", "translate", tree_model, corpus / "test.de", more)
        write(tmp_path / name, output.splitlines())
    scores = run("fairseq-syntax", "evalb", tmp_path / "gold", tmp_path / "test", "--json")
    assert json.loads(scores)["f1"] == 100


def as_log(lines):
    return [f"D-{index}\t-0.5\t{line}" for index, line in enumerate(lines)][::-1]


def tokenised(lines, language="en"):
    return [MosesTokenizer(language).tokenize(line, return_str=True) for line in lines]


@pytest.mark.parametrize("saved", [list, as_log])
def test_tokens_and_pieces_are_joined_in_text_and_in_a_log_alike(score, saved):
    pieces = [line.replace("ir", "i@@ r").lower() for line in tokenised(TEXT)]
    with pytest.raises(SystemExit, match="pass --lowercase"):
        score(saved(pieces), TEXT)
    assert score(saved(pieces), TEXT, flags="--lowercase")["bleu"] == pytest.approx(100)


@pytest.mark.parametrize("side", ["output", "log", "r0"])
@pytest.mark.parametrize(
    ("form", "cause"),
    [
        ('<seg id="1">{}</seg>', "SGML or XML"),
        ('{{"translation": "{}"}}', "JSON"),
        ("7 ||| {} ||| -0.5", "columns"),
        ("-0.5\t{}", "columns"),
        ("__en__ {}", "language tags"),
        ("{}[en_XX]", "language tags"),
        ("eng_Latn {}", "language tags"),
        ("{} Go ￭!", "subword pieces"),
        ("{} Go ##ing", "subword pieces"),
        ("{} Go|VB", r"have the mark \|"),
        ("{} &quot;", "escapes"),
    ],
)
def test_marks_that_plain_text_lacks_are_refused_by_name(score, side, form, cause):
    marked = [form.format(line) for line in TEXT]
    sides = {"output": (marked, TEXT), "log": (as_log(marked), TEXT), "r0": (TEXT, marked)}
    with pytest.raises(SystemExit, match=cause):
        score(*sides[side])


@pytest.mark.parametrize(
    ("output", "references", "cause"),
    [
        (TEXT, [line.replace("ir", "i@@ r") for line in TEXT], "r0 .* subword pieces"),
        (TEXT, [x.replace(".", " .").replace(",", " ,") for x in TEXT], "references are tokenised"),
        ([line[0].lower() + line[1:] + " Paul" for line in TEXT], TEXT, "truecasing"),
        (TEXT, [line.lower() for line in TEXT], "lower-casing"),
        (TEXT, [f"{x}\t{x}" for x in TEXT], "r0 is not plain text: it has columns.*cut -f"),
        (*[[f"<seg>{x}</seg>" for x in TEXT]] * 2, "r0 is not plain text.*line 1"),
        ([json.dumps({"text": "a"}), "b", "c"], TEXT, "line 2: expected a translation in JSON"),
        (TEXT, DECOMPOSED, "NFC.*line 3 of the references"),
        (["वह घर गया ।", "हम आए ।"], ["वह घर गया।", "हम आए।"], "tokenised.*'गया ।'"),
        (tokenised(FRENCH, "fr"), FRENCH, "tokenised.*--lang"),
        (["(ROOT (S (A A) (B well) (C -) (D known) (E dog)))"], ["A well-known dog"], "'well -'"),
    ],
)
def test_sides_of_different_forms_are_refused(score, output, references, cause):
    with pytest.raises(SystemExit, match=cause):
        score(output, references)


@pytest.mark.parametrize(
    ("output", "references", "flags"),
    [
        (DECOMPOSED, TEXT, ""),
        (["▁Our ▁caf <0xC3> <0xA9> ▁is ▁open ."], TEXT[2:], ""),
        (["H-0\t-1\tgi@@ rls don &apos;t ."], ["girls don &apos;t ."], "--tokenize none"),
        (["狗 ， 猫 , 鸟 。"], ["狗，猫, 鸟。"], ""),
        (tokenised(FRENCH, "fr"), FRENCH, "--lang fr"),
        ([f"{index}\t{Tree.flat(TEXT[index].split())}" for index in (2, 0, 1)], TEXT, ""),
        (*[["Write foo@@ bar.", "S-1\tis a form.", "D-1\t-0.5\ttoo."]] * 2, "--input-format text"),
    ],
)
def test_the_same_text_in_another_form_scores_100(score, output, references, flags):
    assert score(output, references, flags=flags)["bleu"] == pytest.approx(100)


def test_an_untrained_models_output_is_scored(score):
    assert score(["the the the", "two two . . .", ""], TEXT)["bleu"] < 5


@pytest.mark.parametrize("language", ["en", "de", "ru", "zh"])
def test_real_text_is_not_refused(real_data, language):
    graphs = read_graphs(real_data / f"pud/{language}_pud-ud-test.conllu")
    texts = [graph.text for graph in islice(graphs, 600)]
    assert find_fault(texts[:300], [texts[300:]]) is None


def test_joined_shards_of_conllu_are_read_by_their_ids_even_from_a_pipe(score, tmp_path):
    blocks = [format_graph(Graph.chain(TEXT[index].split()), index) for index in (2, 0, 1)]
    flags = "score - --json --ref", write(tmp_path / "ref", TEXT)
    assert json.loads(spawn("fairseq-syntax", *flags, input="".join(blocks)).stdout)["chrf"] == 100
    with pytest.raises(SystemExit, match="sentence 2 already has a parse, on line 1"):
        score([blocks[0], *blocks[:2]], TEXT)
