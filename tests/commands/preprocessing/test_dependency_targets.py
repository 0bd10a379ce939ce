"""Translating into dependencies, and the annotations of a source that has no BERT or no parses."""

import json
import shutil

import pytest
from support.commands import (
    SGB_SIZES,
    TAGGER,
    TRANSFORMER,
    column,
    export,
    generate,
    lines,
    preprocess,
    run,
    train,
    translate,
)
from support.small_corpus import preprocess_lines
from support.tiny.random_graphs import assert_valid, ud_errors

import fairseq_syntax
from fairseq_syntax import InputError
from fairseq_syntax.metrics.own_output import graphs_by_line
from fairseq_syntax.metrics.system_output import read_output
from fairseq_syntax.syntax.conllu import read_graphs

LEARNING = "--dropout 0 --batch-size 16 --max-update 150 --validate-interval 99 --save-interval 99"
SIZES = "--encoder-embed-dim 32 --decoder-embed-dim 32"
MODELS = {
    "tagger": f"{TRANSFORMER} {SIZES} {TAGGER} --tagger-dropout 0 --lr 0.01",
    "decoder": f"--arch seq2drnn_sync_small {SIZES} --criterion tree_cross_entropy --lr 0.01 "
    "--encoder-hidden-size 24 --decoder-hidden-size 48 --encoder-layers 1",
}
each_model = pytest.mark.parametrize("name", MODELS)


@pytest.fixture(scope="session")
def data(corpus, once):
    flags = "-s en -t de --target-dependencies --vocab-size 300"
    return once("headed", lambda folder: preprocess(corpus, folder, flags))


@pytest.fixture(scope="session")
def trained(data, once):
    def fill(name, folder):
        export(train(data, folder, MODELS[name], LEARNING), data, folder / "model")

    return lambda name: once(f"headed_{name}", lambda folder: fill(name, folder))


@each_model
def test_every_route_gives_the_same_valid_parses(corpus, data, trained, name, tmp_path):
    folder, written, printed = trained(name), tmp_path / "a.conllu", tmp_path / "b.conllu"
    log = generate(data, folder / "checkpoint_last.pt", "--beam 2 --tree-output", written)
    graphs = [*read_graphs(written)]
    for graph, text in zip(graphs, column(log, "D"), strict=True):
        assert_valid(graph, text)
    flags = "--beam 2 --max-len-b 40 --format conllu"
    printed.write_text(translate(folder / "model", corpus / "test.en", flags)[0])
    results = fairseq_syntax.load(folder / "model").translate(
        lines(corpus / "test.en"), beam=2, max_len_b=40
    )
    assert [*read_graphs(printed)] == graphs == [result.graph for result in results]
    assert not ud_errors(written) and not ud_errors(printed)


@each_model
def test_given_translations_get_their_parses_and_contractions(corpus, trained, name, tmp_path):
    found = tmp_path / "found.conllu"
    flags = "--format conllu --translations", corpus / "valid.de"
    model = trained(name) / "model"
    found.write_text(run("fairseq-syntax", "translate", model, corpus / "valid.en", *flags))
    graphs = [*read_graphs(found)]
    assert [graph.text for graph in graphs] == lines(corpus / "valid.de")
    assert any(token.size == 2 for graph in graphs for token in graph.tokens)
    scores = json.loads(run("fairseq-syntax", "las", corpus / "valid.de.conllu", found, "--json"))
    assert scores["las"] > 40 and not scores["left_out"]


def test_conllu_has_a_block_for_each_sentence_and_is_read_back(corpus, trained, tmp_path):
    model, sentences = trained("tagger") / "model", lines(corpus / "test.en")[:4]
    source, found = tmp_path / "in", tmp_path / "out.conllu"
    source.write_text(f"{' '.join(sentences[:3])}\n{sentences[3]}\n")
    found.write_text(run("fairseq-syntax", "translate", model, source, "--format conllu"))
    translator = fairseq_syntax.load(model)
    assert [*read_graphs(found)] == [result.graph for result in translator.translate(sentences)]
    assert not ud_errors(found)
    results = translator.translate(lines(source))
    whole, parts = results[0].graph, [*read_graphs(found)][:3]
    assert whole.heads.count(0) == 3 and whole.words == sum((part.words for part in parts), ())
    start = len(parts[0].words)
    heads = whole.heads[start : start + len(parts[1].words)]
    assert heads == tuple(head and head + start for head in parts[1].heads)
    assert read_output(found) == [result.text for result in results]
    assert graphs_by_line(found) == [result.graph for result in results]
    termed = translator.translate(sentences[0], constraints=["{Name}"])
    assert_valid(termed.graph, termed.text)
    assert "{Name}" in termed.graph.text


def test_the_summary_counts_crossing_arcs(tmp_path):
    rows = [("a", 3, "obl"), ("b", 4, "obj"), ("c", 0, "root"), ("d", 3, "xcomp")]
    block = [f"{n}\t{w}\t_\tX\t_\t_\t{h}\t{r}\t_\t_" for n, (w, h, r) in enumerate(rows, 1)]
    files = {"de": ["x"], "en": ["a b c d"], "en.conllu": block}
    assert "crossing arcs" in preprocess_lines(tmp_path, files, "--target-dependencies")


def test_constituents_cannot_be_written_as_conllu(
    corpus, tree_data, tree_checkpoint, tree_model, tmp_path
):
    with pytest.raises(SystemExit, match="trained on dependencies"):
        run("fairseq-syntax", "translate", tree_model, corpus / "test.de", "--format conllu")
    with pytest.raises(InputError, match="dependencies"):
        generate(tree_data, tree_checkpoint, "--tree-output", tmp_path / "a.conllu")


def test_bert_transformer_needs_no_parses_and_a_graph_model_says_that_it_does(
    corpus, bert, tmp_path
):
    for path in (*corpus.glob("*.de"), *corpus.glob("*.en")):
        shutil.copy(path, tmp_path)
    data = preprocess(tmp_path, tmp_path / "data", "--vocab-size 300 --bert", bert)
    checkpoint = train(data, tmp_path, "--arch bert_transformer_small --max-update 1", SGB_SIZES)
    model = fairseq_syntax.load(export(checkpoint, data, tmp_path / "model"))
    texts = [r.text for r in model.translate(lines(corpus / "test.de"), beam=1, max_len_b=4)]
    assert texts == column(generate(data, checkpoint, "--beam 1 --max-len-b 4"), "D")
    with pytest.raises(InputError, match="--source-graphs"):
        train(data, tmp_path / "graph", "--arch sgbc_small --max-update 1")


def test_parses_are_stored_without_a_bert_which_can_be_added_later(corpus, bert, tmp_path):
    data = preprocess(corpus, tmp_path / "data", "--source-dependencies --vocab-size 300")
    assert (data / "relations.de.txt").exists() and not [*data.glob("*bert*")]
    preprocess(corpus, data, "--add-layers --source-graphs --bert", bert)
    checkpoint = train(data, tmp_path, "--arch sgbc_small --max-update 1", SGB_SIZES)
    assert len(column(generate(data, checkpoint, "--beam 1 --max-len-b 2"), "D")) == 12
