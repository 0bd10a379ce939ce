"""`robustness`: which nouns go, what the models receive in their place, and the scores."""

import json
import shutil
from dataclasses import replace

import pytest
import sacrebleu
from support.commands import SGB_SIZES, TRANSFORMER, build, export, lines, preprocess, run, train

import fairseq_syntax
from fairseq_syntax.analysis.robustness.inputs import Source, encode_sources
from fairseq_syntax.analysis.robustness.results import Robustness
from fairseq_syntax.analysis.robustness.trial import Trial
from fairseq_syntax.hub import Translator
from fairseq_syntax.syntax.conllu import format_graph, read_graphs
from fairseq_syntax.syntax.graph import Graph, Token


@pytest.fixture(scope="module")
def trial(corpus):
    return Trial.read(corpus / "valid.de.conllu", [corpus / "valid.en"])


@pytest.fixture(scope="module")
def models(tree_model, tree_data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    stock = train(tree_data, folder, TRANSFORMER, "--task translation")
    return shutil.copytree(tree_model, folder / "tree"), export(stock, tree_data, folder / "stock")


def received(module, translator, trial):
    """The first input of `module` at each level, for a trial of one sentence."""
    inputs = []
    module.register_forward_pre_hook(lambda _, given: inputs.append(given[0].flatten().tolist()))
    trial.translate(translator, beam=1, max_len_b=2)
    return inputs


def only(graph):
    return Trial(3, {1: Source.draw(graph, ["NOUN"], seed=1)}, [])


def test_nouns_are_seeded_and_nested_in_the_sentences_that_have_enough(corpus, trial):
    graphs = list(read_graphs(corpus / "valid.de.conllu"))
    enough = [n for n, graph in enumerate(graphs, 1) if graph.tags.count("NOUN") >= 3]
    assert list(trial.sources) == enough and 2 < len(enough) < len(graphs)
    assert trial.references == [[lines(corpus / "valid.en")[n - 1] for n in enough]]
    for source in trial.sources.values():
        assert {source.graph.tags[place] for place in source.nouns} == {"NOUN"}
        assert source.text(0) == source.graph.text
        assert [source.text(level).count("<unk>") for level in trial.levels] == [0, 1, 2, 3]
    files = corpus / "valid.de.conllu", [corpus / "valid.en"]
    assert list(Trial.read(*files, limit=2).sources) == enough[:2]
    assert Trial.read(*files, nouns=1).sources[enough[-1]] == trial.sources[enough[-1]]
    assert Trial.read(*files, seed=2).sources != trial.sources


def test_spacing_survives_and_a_noun_inside_a_contraction_stays():
    tokens = [("(", 1, False), ("Hund", 1, False), (")", 1, True), ("aufs", 2, True)]
    tokens += [("小", 1, False), ("狗", 1, False), ("肉", 1, False), ("。", 1, False)]
    graph = replace(
        Graph.chain(["(", "Hund", ")", "auf", "das", "小", "狗", "肉", "。"]),
        tags=("X", "NOUN", "X", "NOUN", "NOUN", "X", "NOUN", "NOUN", "X"),
        tokens=tuple(map(Token._make, tokens)),
        text="(Hund) aufs 小狗肉。",
    )
    assert Source.draw(graph, ["NOUN"], 1).text(9) == "(<unk>) aufs 小<unk><unk>。"


@pytest.mark.parametrize("flags", ["--vocab-size 300", "--whole-words"])
def test_a_text_model_receives_its_unknown_id_and_the_rest_unchanged(corpus, tmp_path, flags):
    task, model = build(preprocess(corpus, tmp_path, flags), TRANSFORMER)
    graph = next(g for g in read_graphs(corpus / "train.de.conllu") if g.tags.count("NOUN") > 3)
    trial, dictionary = only(graph), task.source_dictionary
    inputs = received(model.encoder.embed_tokens, Translator(task, [model]), trial)
    assert [ids.count(dictionary.unk()) for ids in inputs] == [0, 1, 2, 3]
    for level, ids in enumerate(inputs):
        text = trial.sources[1].text(level)
        assert dictionary.string(ids, "sentencepiece") == text
        # The same ids as for a word of an alphabet that the model has never met.
        assert ids == task.raw_input.encode([text.replace("<unk>", "ᚠ")])[0].tolist()


def test_bert_receives_its_unknown_id_and_gat_the_same_parse(corpus, graph_data):
    task, model = build(graph_data, "--arch sgbc_small", SGB_SIZES)
    graph = next(g for g in read_graphs(corpus / "train.de.conllu") if g.tags.count("NOUN") == 3)
    trial, bert, edges = only(graph), task.vocabularies.graphs.bert, []
    model.encoder.gat.register_forward_pre_hook(lambda _, x: edges.append(x[1].tolist()))
    embeddings = model.encoder.bert.model.get_input_embeddings()
    inputs = received(embeddings, Translator(task, [model]), trial)
    assert len(inputs) == 4 and edges == [edges[0]] * 4
    for level, ids in enumerate(inputs):
        gone = trial.sources[1].nouns[:level]
        words = [
            [bert.spec.unknown] if i in gone else bert.word(w) for i, w in enumerate(graph.words)
        ]
        assert ids == [bert.spec.first, *(i for word in words for i in word), bert.spec.last]
        assert ids.count(bert.spec.unknown) == level


def test_the_command_scores_what_each_model_makes_of_each_level(corpus, trial, models, tmp_path):
    files = ["--source", corpus / "valid.de.conllu", "--ref", corpus / "valid.en", "-o", tmp_path]
    table = run("fairseq-syntax", "robustness", *models, *files, "--beam 1 --max-len-b 20")
    results = json.loads((tmp_path / "results.json").read_bytes())
    assert results["sentences"] == [*trial.sources]
    assert lines(tmp_path / "reference1.txt") == trial.references[0]
    assert (tmp_path / "robustness.pdf").read_bytes().startswith(b"%PDF")

    translator, sources = fairseq_syntax.load(models[0]), list(trial.sources.values())
    for level in (0, 3):
        tokens = encode_sources(translator.task.raw_input, sources, level)
        texts = [t.text for t in translator.translate_encoded(tokens, beam=1, max_len_b=20)]
        assert lines(tmp_path / f"tree.{level}.txt") == texts
        chrf = sacrebleu.corpus_chrf(texts, trial.references).score
        assert results["scores"]["tree"]["chrf"][level] == pytest.approx(chrf)
        assert results["samples"][1]["translations"]["tree"][level] == texts[1]
        assert f"{chrf:.1f}" in table and sources[2].text(level) in table
    assert lines(tmp_path / "tree.0.txt") != lines(tmp_path / "tree.3.txt")
    assert list(results["scores"]["stock"]) == ["bleu", "chrf", "ribes"]


def test_references_in_another_case_need_the_flag(corpus, models, tmp_path):
    lowered = tmp_path / "lowered"
    lowered.write_text((corpus / "valid.en").read_text("utf-8").lower(), "utf-8")
    files = models[0], "--source", corpus / "valid.de.conllu", "--ref", lowered
    command = "fairseq-syntax", "robustness", *files, "--beam 1 --max-len-b 20 --nouns 1 --json"
    with pytest.raises(SystemExit, match=r"the output of tree .* pass --lowercase"):
        run(*command)
    assert "case:lc" in json.loads(run(*command, "--lowercase"))["signatures"]["bleu"]


def test_a_sentence_that_a_model_cannot_take_is_not_scored_as_empty(trial, tree_data):
    task, model = build(tree_data, TRANSFORMER, "--encoder-learned-pos --max-source-positions 4")
    with pytest.raises(fairseq_syntax.InputError, match="cannot be translated: the sentence has"):
        trial.translate(Translator(task, [model]))


def test_the_plot_has_a_line_for_each_system_whatever_its_name():
    scores = {name: {"bleu": [30.0 + i, 20.0]} for i, name in enumerate(["_old", "$x$", "<b>"])}
    (axes,) = Robustness([0, 1], scores, {"bleu": ""}, [], [1]).figure().axes
    assert [line.get_ydata()[0] for line in axes.lines] == [30, 31, 32]
    assert [text.get_text() for text in axes.get_legend().get_texts()] == list(scores)


def test_mistakes_are_named(corpus, trial, models, tmp_path):
    other = shutil.copytree(models[0], tmp_path / "other")
    metadata = json.loads((other / "syntax.json").read_bytes())
    (other / "syntax.json").write_text(json.dumps(metadata | {"target_lang": "fr"}))
    graph = replace(next(iter(trial.sources.values())).graph, text="Etwas ganz anderes")
    (tmp_path / "shifted").write_text(format_graph(graph) * 24, encoding="utf-8")
    files = ["--source", corpus / "valid.de.conllu", "--ref", corpus / "valid.en"]
    for arguments, message in [
        (["--ref", corpus / "test.en"], r"has 24 sentences and .*test\.en has 12"),
        (["--source", corpus / "valid.de"], r"valid\.de, line 1: expected CoNLL-U"),
        (["--source", tmp_path / "shifted"], "shifted, line 1: .*its # text"),
        (["--nouns 99"], "no sentence of .* has 99 words whose UPOS is NOUN"),
        (["--metrics qe"], "unknown metric 'qe'"),
        ([models[0]], "named twice"),
        ([tmp_path], "is not a model folder"),
        ([other], "differ in their languages"),
    ]:
        with pytest.raises(SystemExit, match=message):
            run("fairseq-syntax", "robustness", *files, *arguments, models[0])
