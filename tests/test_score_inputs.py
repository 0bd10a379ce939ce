"""What `score` and `compare` are given is read as it was meant, or refused."""

import json

import pytest
from commands import run
from sacrebleu.metrics import BLEU
from small_corpus import write

REFERENCES = ["The dog, tired, sleeps on a bench.", "Two girls don't play in the park."]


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


def test_references_parted_by_tabs_are_refused(score):
    with pytest.raises(SystemExit, match="have a tab"):
        score(REFERENCES, [f"{line}\t{line}" for line in REFERENCES])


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


def test_tokenised_lower_cased_output_gets_a_warning_and_flags(score, caplog):
    output = ["the dog , tired , sleeps on a bench .", "two girls don &apos;t play in the park ."]
    assert score(output, REFERENCES)["bleu"] < 80
    assert "--detokenize" in caplog.text and "--lowercase" in caplog.text
    assert score(output, REFERENCES, flags="--detokenize --lowercase")["chrf"] == 100


@pytest.mark.parametrize(
    "line", ["Write foo@@ bar here.", "S-1\tis a form.", "D-1\t-0.5\tis one too."]
)
def test_a_flag_says_that_a_file_is_text(score, line):
    text = [line, *REFERENCES]
    assert score(text, text, flags="--input-format text")["chrf"] == 100
