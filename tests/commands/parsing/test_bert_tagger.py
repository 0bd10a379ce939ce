"""`bert_tagger`, from a treebank to a back end of `parse`, and other parsers of dependencies."""

import itertools
import json
import shutil

import numpy as np
import pytest
import torch
from fairseq.checkpoint_utils import load_checkpoint_to_cpu
from support.commands import TAGGER_TRAINING, export, generate, lines, run, train, written_trees
from support.tiny.bert import build_bert
from support.tiny.random_graphs import assert_valid, ud_errors

import fairseq_syntax
from fairseq_syntax import InputError
from fairseq_syntax.generation.tagging.spanning_tree import best_heads
from fairseq_syntax.hub.requests import Request
from fairseq_syntax.syntax.brackets import read_trees
from fairseq_syntax.syntax.conllu import read_graphs
from fairseq_syntax.syntax.graph import HeadError, check_heads

MODEL = "--arch bert_tagger --criterion syntax_cross_entropy --tagger-hidden-size 32"
LEARNING = f"--freeze-bert --tagger-layers 1 {TAGGER_TRAINING}"
# The language, the treebank's ending, the task, the command that scores, and its metric.
KINDS = {
    "constituents": ("en", "en.tree", "--task constituency_parsing", "evalb --gold-tags", "f1"),
    "dependencies": ("de", "de.conllu", "--task dependency_parsing", "las", "las"),
}
each_kind = pytest.mark.parametrize("kind", KINDS)


@pytest.fixture(scope="session")
def parsers(corpus, once):
    """`parsers(kind)` is a folder with the `data`, a checkpoint and the exported `model`."""

    def fill(kind, folder):
        language, ending, task, _, metric = KINDS[kind]
        splits = [(f"--{x}pref", corpus / f"{x}.{ending}") for x in ("train", "valid", "test")]
        bert = build_bert(folder / "bert", corpus / f"train.{language}")
        flags = f"preprocess --treebank -s {language} --vocab-size 200 --destdir"
        run("fairseq-syntax", flags, folder / "data", *itertools.chain(*splits), "--bert", bert)
        best = f"--best-checkpoint-metric {metric} --maximize-best-checkpoint-metric"
        last = train(folder / "data", folder, task, MODEL, LEARNING, best)
        export(last, folder / "data", folder / "model")

    return lambda kind: once(f"bert_tagger_{kind}", lambda folder: fill(kind, folder))


def test_the_spanning_tree_is_the_best_of_all_trees_with_one_root():
    def is_tree(heads):
        try:
            check_heads(heads)
        except HeadError:
            return False
        return heads.count(0) == 1

    rng = np.random.default_rng(0)
    for size in range(1, 6):
        trees = np.array([*filter(is_tree, itertools.product(range(size + 1), repeat=size))])
        for scores in rng.normal(size=(40, size, size + 1)):
            best = trees[scores[np.arange(size), trees].sum(axis=1).argmax()]
            assert best_heads(scores) == best.tolist()


@each_kind
def test_validation_scores_as_the_command_does(corpus, parsers, kind, tmp_path):
    folder, (_, ending, task, command, metric) = parsers(kind), KINDS[kind]
    checkpoint, found = folder / "checkpoint_last.pt", tmp_path / f"valid.{ending}"
    generate(folder / "data", checkpoint, task, "--gen-subset valid --tree-output", found)
    scores = json.loads(run("fairseq-syntax", command, corpus / found.name, found, "--json"))
    best = load_checkpoint_to_cpu(str(checkpoint))["extra_state"]["best"]
    assert scores[metric] == pytest.approx(best, abs=0.01) and best > 30


@each_kind
def test_it_parses_raw_text_as_it_parses_the_treebanks_words(corpus, parsers, kind, tmp_path):
    folder, (language, ending, task, _, _) = parsers(kind), KINDS[kind]
    given, raw = tmp_path / f"given.{ending}", tmp_path / f"raw.{ending}"
    generate(folder / "data", folder / "checkpoint_last.pt", task, "--tree-output", given)
    flags = f"--lang {language} --kind {kind} --parser-model", folder / "model"
    summary = run("fairseq-syntax", "parse", corpus / f"test.{language}", "-o", raw, *flags)
    assert "lines: 12, fallbacks: 0" in summary
    if kind == "constituents":
        assert [*read_trees(raw)] == written_trees(given)
    else:
        for ours, theirs in zip(read_graphs(raw), read_graphs(given), strict=True):
            assert vars(ours) | {"parser": None} == vars(theirs)
        assert not ud_errors(raw) and not ud_errors(given)


@each_kind
def test_any_words_get_a_parse_that_their_batch_does_not_change(parsers, kind):
    parser = fairseq_syntax.load(parsers(kind) / "model")
    sentences = ["Ja", "", "( a▁b ) <unk> [SEP] \u200b ☃", " ".join(["der Mann"] * 150)]
    parses = parser.parse(sentences)
    assert [[*parse.words] for parse in parses] == [sentence.split() for sentence in sentences]
    assert parses == [parser.parse(sentence) for sentence in sentences]
    for parse, sentence in zip(parses if kind == "dependencies" else (), sentences):
        assert_valid(parse, sentence)


def test_batches_are_small_on_a_cpu_unless_they_are_set(parsers):
    task = fairseq_syntax.load(parsers("dependencies") / "model").task
    assert Request.of(task, {}, 0).max_tokens == 500
    assert Request.of(task, {"max_tokens": 900}, 0).max_tokens == 900
    task.models.to("meta")
    assert Request.of(task, {}, 0).max_tokens == 4000


def test_bert_can_be_cut_and_frozen_and_its_cache_changes_nothing(parsers, tmp_path):
    def weights(name, *flags):
        task, short = KINDS["dependencies"][2], "--train-subset valid --disable-validation"
        flags = task, MODEL, short, "--optimizer sgd --max-update 2 --bert-layers 1", *flags
        saved = train(parsers("dependencies") / "data", tmp_path / name, *flags)
        return load_checkpoint_to_cpu(str(saved))["model"]

    frozen, tuned = weights("frozen", "--freeze-bert"), weights("tuned")
    cached = weights("cached", "--freeze-bert --bert-cache", tmp_path / "cache")
    torch.testing.assert_close(cached, frozen, atol=1e-3, rtol=0)
    of_bert = [name for name in frozen if ".layer." in name]
    assert all(".layer.0." in name for name in of_bert)
    assert any(not torch.equal(frozen[name], tuned[name]) for name in of_bert)


def test_a_tree_decoder_parses_into_dependencies_too(corpus, parsers, tmp_path):
    data, task = parsers("dependencies") / "data", KINDS["dependencies"][2]
    flags = "--arch bert_parser_small --criterion tree_cross_entropy --max-update 1"
    checkpoint, found = train(data, tmp_path, task, flags, "--disable-validation"), "a.conllu"
    generate(data, checkpoint, task, "--beam 1 --max-tree-depth 4 --tree-output", tmp_path / found)
    graphs = zip(read_graphs(tmp_path / found), read_graphs(corpus / "test.de.conllu"), strict=True)
    for ours, gold in graphs:
        assert_valid(ours, gold.text)
        assert ours.words == gold.words


def test_a_graph_model_takes_our_parser_along(corpus, parsers, graph_data, tmp_path):
    checkpoint = train(graph_data, tmp_path, "--arch sgbc_small --max-update 1")
    parser = shutil.copytree(parsers("dependencies") / "model", tmp_path / "parser")
    flags = "--data", graph_data, "--parser-model", parser, "-o", tmp_path / "model"
    run("fairseq-syntax", "export", checkpoint, *flags)
    shutil.rmtree(parser)
    model, line = fairseq_syntax.load(tmp_path / "model"), lines(corpus / "test.de")[0]
    (graph,) = model.task.raw_input.parse([line])
    assert not graph.is_fallback
    assert model.translate(line, max_len_b=5) == model.translate(graph, max_len_b=5)


def test_the_wrong_task_or_kind_is_named(corpus, parsers, tmp_path):
    folder = parsers("dependencies")
    with pytest.raises(InputError, match="--task dependency_parsing"):
        train(folder / "data", tmp_path, KINDS["constituents"][2], MODEL)
    flags = "--lang de --kind constituents -o", tmp_path / "out", "--parser-model"
    with pytest.raises(SystemExit, match="only --kind dependencies"):
        run("fairseq-syntax", "parse", corpus / "test.de", *flags, folder / "model")
