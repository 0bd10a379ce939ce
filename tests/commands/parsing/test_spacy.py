"""spaCy as a back end of `parse`: a tiny pipeline, and a pretrained one where it is installed."""

import json

import pytest
from support.commands import lines, run, spawn
from support.small_corpus import write
from support.tiny.random_graphs import assert_valid, ud_errors

from fairseq_syntax.io.lines import split_words
from fairseq_syntax.syntax.conllu import read_graphs

spacy = pytest.importorskip("spacy")

AWKWARD = ["Hi. Bye. Und noch ein Satz.", "", "26\xa0000  Euro\tbitte", "( 你好 😀 a|b=c", "\u200b"]


@pytest.fixture(scope="session")
def tiny(once):
    """Its weights are random."""

    def fill(folder):
        nlp = spacy.blank("de")
        parser = nlp.add_pipe("parser", config={"model": {"tok2vec": {"width": 8, "depth": 1}}})
        for label in ("sb", "oa", "nk"):
            parser.add_label(label)
        nlp.initialize()
        nlp.to_disk(folder)

    return once("spacy", fill)


def arguments(source, *flags):
    output = source.with_name(f"{source.name}.conllu")
    return "parse", source, "-o", output, "--lang de --kind dependencies --parser spacy", *flags


def parse(text, folder, *flags):
    run("fairseq-syntax", *arguments(write(folder / "text", text), "--overwrite", *flags))
    return [*read_graphs(folder / "text.conllu")]


def test_each_line_is_one_parse_with_one_root(corpus, tiny, tmp_path):
    text = [*lines(corpus / "test.de"), *AWKWARD]
    for line, graph in zip(text, parse(text, tmp_path, "--parser-model", tiny), strict=True):
        assert not graph.is_fallback and json.loads(graph.parser)["parser"] == "spacy"
        assert_valid(graph, " ".join(split_words(line)))
    parse([*filter(None, text)], tmp_path, "--parser-model", tiny)
    assert not ud_errors(tmp_path / "text.conllu", level=1)


def test_given_words_are_kept(tiny, tmp_path):
    (graph,) = parse(["Er kam, z.B. heute ."], tmp_path, "--pretokenized --parser-model", tiny)
    assert graph.words == ("Er", "kam,", "z.B.", "heute", ".")


def test_several_processes_write_what_one_does(corpus, tiny, tmp_path):
    flags = "--batch-size 2 --parser-model", tiny
    alone = parse(lines(corpus / "train.de")[:100], tmp_path, *flags)
    done = spawn("fairseq-syntax", *arguments(tmp_path / "text", *flags, "--overwrite --workers 2"))
    assert done.returncode == 0, done.stderr
    assert [*read_graphs(tmp_path / "text.conllu")] == alone


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--kind constituents", "only --kind dependencies"),
        ("--lang en", "the pipeline is for de"),
        ("--parser-model this", "neither a folder nor an installed pipeline"),
    ],
)
def test_a_wrong_choice_is_named(tiny, tmp_path, flags, message):
    with pytest.raises(SystemExit, match=message):
        parse(["Ja."], tmp_path, "--parser-model", tiny, flags)


def test_a_pretrained_pipeline_is_found_and_its_name_is_saved(tmp_path):
    if not any(name.startswith("de_core") for name in spacy.util.get_installed_models()):
        pytest.skip("no German pipeline of spaCy's is installed")
    (graph,) = parse(["Der Hund jagt die Katze."], tmp_path)
    assert graph.heads == (2, 3, 0, 5, 3, 3)
    assert graph.relations == ("nk", "sb", "root", "nk", "oa", "punct")
    assert json.loads(graph.parser)["model"].startswith("de_core")
