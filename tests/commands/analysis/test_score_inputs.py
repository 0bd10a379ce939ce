"""What `score` and `compare` are given is read as it was meant, or refused."""

import json
import unicodedata
from itertools import islice

import pytest
from sacrebleu.metrics import BLEU
from sacremoses import MosesTokenizer
from support.commands import run, spawn
from support.small_corpus import write

from fairseq_syntax.metrics.text_form import find_fault
from fairseq_syntax.syntax.conllu import format_graph, read_graphs
from fairseq_syntax.syntax.graph import Graph
from fairseq_syntax.syntax.tree import Tree

REFERENCES = ["The dog, tired, sleeps on a bench.", "Two girls don't play in the park."]
TEXT = [*REFERENCES, "Our café is open."]
DECOMPOSED = [unicodedata.normalize("NFD", line) for line in TEXT]
FRENCH = ["L'homme dort.", "Elle aime l'eau."]


@pytest.fixture
def score(tmp_path):
    def score(output, *references, flags=""):
        files = [
            x for n, r in enumerate(references) for x in ("--ref", write(tmp_path / f"r{n}", r))
        ]
        output = write(tmp_path / "output", output)
        return json.loads(run("fairseq-syntax", "score", output, *files, flags, "--json"))

    return score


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
