"""Several sentences on one line."""

import json
import shutil

import pytest
from commands import generate, lines, run

import fairseq_syntax
from fairseq_syntax import InputError, Translation
from fairseq_syntax.hub import paragraphs
from fairseq_syntax.syntax.brackets import parse_tree


@pytest.mark.parametrize(
    ("language", "sentences", "space"),
    [
        (
            "de",
            ["Dr. Weber kam am 3. Mai, d. h. zu spät.", "Im 19. Jahrhundert?", "Niemand weiß es."],
            " ",
        ),
        ("en", ["Mr. Lee paid $3.50.", "It was cheap!"], "  "),
        ("zh-CN", ["天黑了。", "猫头鹰醒了！"], ""),
        ("src", ["One is here.", "Two is there."], " "),
        ("en", [""], " "),
    ],
)
def test_a_line_is_cut_into_its_sentences(language, sentences, space):
    assert paragraphs.split(space.join(sentences), language) == sentences


def test_chinese_sentences_are_joined_without_a_space():
    parts = [Translation(text, -1.0) for text in ("天黑了。", "", "它醒了。")]
    assert paragraphs.join("A. B. C.", ["A.", "B.", "C."], parts).text == "天黑了。它醒了。"


def test_each_sentence_is_translated_as_it_is_alone(corpus, tree_model, tmp_path):
    sentences, source = lines(corpus / "test.de")[:5], tmp_path / "source"
    source.write_text(f"{' '.join(sentences[:4])}\n\n{sentences[4]}\n", encoding="utf-8")
    output = run(
        "fairseq-syntax", "translate", tree_model, source, "--split-sentences --format json"
    )
    paragraph, blank, single = map(json.loads, output.splitlines())
    *alone, last = fairseq_syntax.load(tree_model).translate(sentences)
    assert paragraph["text"] == " ".join(result.text for result in alone)
    assert parse_tree(paragraph["tree"]).nodes == sum((result.tree.nodes for result in alone), ())
    assert (blank["text"], single["text"]) == ("", last.text)


def test_alignments_count_the_words_of_the_whole_line(corpus, tree_model):
    model, sentences = fairseq_syntax.load(tree_model), lines(corpus / "test.de")[:2]
    first, second = model.translate(sentences, print_alignment=True)
    both = model.translate(" ".join(sentences), print_alignment=True, split_sentences=True)
    source, target = len(sentences[0].split()), len(first.text.split())
    assert both.alignment == (
        *first.alignment,
        *((i + source, j + target) for i, j in second.alignment),
    )
    with pytest.raises(InputError, match="--split-sentences takes no"):
        model.nbest(sentences[0], 2, split_sentences=True)


def test_a_line_far_longer_than_the_training_datas_gets_a_warning(
    corpus, tree_model, tmp_path, caplog
):
    sentences, source = lines(corpus / "test.de"), tmp_path / "source"
    source.write_text(f"{sentences[0]}\n{' '.join(sentences)}\n", encoding="utf-8")
    run("fairseq-syntax", "translate", tree_model, source, "--split-sentences --beam 1")
    assert "far longer" not in caplog.text
    run("fairseq-syntax", "translate", tree_model, source, "--beam 1 --max-len-b 5")
    (warning,) = (message for message in caplog.messages if "far longer" in message)
    assert "source, line 2" in warning and "--split-sentences" in warning


def test_fairseq_generate_warns_too(corpus, tree_data, tree_checkpoint, tmp_path, caplog):
    (tmp_path / "long.de").write_text(" ".join(lines(corpus / "test.de")) + "\n", encoding="utf-8")
    models = f"{tree_data}/sentencepiece.de.model,{tree_data}/sentencepiece.en.model"
    flags = ["--srcdict", tree_data / "dict.de.txt", "--tgtdict", tree_data / "dict.en.txt"]
    flags += ["--sentencepiece-model", models, "--testpref", tmp_path / "long", "--destdir"]
    data = shutil.copytree(tree_data, tmp_path / "data")
    run("fairseq-syntax", "preprocess -s de -t en", *flags, tmp_path / "long")
    for path in (tmp_path / "long").glob("test.*"):
        shutil.copy(path, data / path.name.replace("test", "long"))
    generate(data, tree_checkpoint, "--gen-subset long --beam 1 --max-len-b 5")
    assert "far longer" in caplog.text
