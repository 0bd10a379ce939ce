"""`inspect`: the weights are the model's own, and each is drawn where it belongs."""

import json
from itertools import combinations, pairwise
from xml.etree import ElementTree

import numpy as np
import pytest
import torch
from matplotlib.backends.backend_agg import FigureCanvasAgg
from support.commands import SGB_SIZES, TRANSFORMER, build, export, lines, run, train
from torch.nn import functional as F

import fairseq_syntax
from fairseq_syntax import InputError
from fairseq_syntax.analysis.inspection.attention_map import AttentionMap, Step
from fairseq_syntax.analysis.inspection.graph import GraphWeights
from fairseq_syntax.analysis.inspection.sentence import Inspection, inspect_sentence
from fairseq_syntax.hub import Translator
from fairseq_syntax.modules.graph_attention import GraphAttention
from fairseq_syntax.syntax.conllu import format_graph, read_graphs
from fairseq_syntax.syntax.graph import Graph

ODD = ["<script>", "$x$", "=1+1", "$\\frac{$", "собака", "小狗"]
LSTM = "--arch lstm --encoder-embed-dim 8 --decoder-embed-dim 8 --decoder-out-embed-dim 8"


def untrained(data, *flags):
    torch.manual_seed(0)
    task, model = build(data, *flags)
    return Translator(task, [model])


@pytest.fixture(scope="module")
def parse(corpus):
    return next(read_graphs(corpus / "test.de.conllu"))


def test_the_command_shows_every_node_of_the_translation(corpus, tree_model, tmp_path):
    sentence = lines(corpus / "test.de")[2]
    expected = fairseq_syntax.load(tree_model).translate(sentence)
    saved = corpus / "test.de.conllu"
    table = run("fairseq-syntax", "inspect", tree_model, saved, "--number 3 -o", tmp_path)
    assert table.startswith(f"{expected.text}\n{expected.tree}\n")
    assert (tmp_path / "inspect.pdf").read_bytes().startswith(b"%PDF")

    found = json.loads(run("fairseq-syntax", "inspect", tree_model, f'"{sentence}" --json'))
    assert found == json.loads((tmp_path / "results.json").read_bytes()) and not found["warning"]
    source, steps, weights = found["attention"].values()
    named = [(s["depth"], s["label"] if s["is_phrase"] else s["tag"]) for s in steps]
    assert [node for node in named if node[1]] == [node[:2] for node in expected.tree.nodes]
    assert "".join(source).replace("·", "").replace("▁", "") == "".join(sentence.split()) + "</s>"
    assert np.sum(weights, axis=1) == pytest.approx(np.ones(len(steps)), abs=1e-5)


@pytest.mark.parametrize("arch", [LSTM, f"--arch bert_transformer_small {SGB_SIZES}"])
def test_a_sequence_models_map_is_its_teacher_forced_attention(graph_data, parse, arch):
    translator = untrained(graph_data, arch)
    task, (model,) = translator.task, translator.models
    found = inspect_sentence(translator, parse, beam=2, max_len_b=5)
    assert found.tree is None and found.graph is None
    tokens = task.raw_input.encode([parse])
    dataset = task.build_dataset_for_inference(tokens, [len(tokens[0])])
    sample = dataset.collater([dataset[0]])
    generator = task.build_generator([model], None)
    generator.beam_size, generator.max_len_b = 2, 5
    output = task.inference_step(generator, [model], sample)[0][0]["tokens"]
    attention = model(**sample["net_input"], prev_output_tokens=output.roll(1)[None])[1]
    attention = attention["attn"][0] if isinstance(attention, dict) else attention
    np.testing.assert_allclose(found.attention.weights, attention[0].detach(), atol=1e-5)


def test_an_output_that_is_cut_off_says_so(corpus, tree_model, tree_data):
    stock = untrained(tree_data, TRANSFORMER, "--max-target-positions 3")
    for model, limit in (fairseq_syntax.load(tree_model), 2), (stock, 50):
        found = inspect_sentence(model, lines(corpus / "test.de")[2], 1, limit)
        assert found.warning == "The output was cut off at 2 tokens."
        assert found.warning in found.table()
        assert found.figure().axes[0].texts[-1].get_text() == found.warning


def test_recorded_weights_give_back_gats_output():
    torch.manual_seed(0)
    gat, words = GraphAttention(5, 6, 2, 3, 4, dropout=0.0), torch.randn(4, 5)
    graph = torch.tensor([[1, 1, 3], [0, 3, 2]]), torch.tensor([0, 3, 1])
    with gat.recording() as recorded:
        output = gat(words, *graph)
    gat(words, *graph)
    for index, (layer, weights) in enumerate(zip(gat.layers, recorded, strict=True)):
        values = layer.lin(F.elu(words) if index else words).view(4, 3, 2)
        words = torch.einsum("ijh,jhd->ihd", weights, values).flatten(1) + layer.bias
    torch.testing.assert_close(words, output)


@pytest.mark.parametrize("control", ["none", "chain"])
def test_the_graph_is_the_one_that_gat_read(graph_data, parse, control):
    flags = f"--arch sgbd_small {SGB_SIZES} --gat-layers 3 --graph-control {control}"
    graph = inspect_sentence(untrained(graph_data, flags), parse, max_len_b=3).graph
    size = len(parse.words)
    assert graph.heads == (list(parse.heads) if control == "none" else list(range(size)))
    assert graph.relations == (list(parse.relations) if control == "none" else [""] * size)
    is_head = np.equal.outer(graph.heads, range(1, size + 1))
    assert graph.weights.shape == (3, size, size)
    assert ((graph.weights > 0) == (is_head | is_head.T | np.eye(size, dtype=bool))).all()
    np.testing.assert_allclose(graph.weights.sum(axis=2), 1, atol=1e-5)


def test_raw_text_is_parsed_for_a_graph_model(graph_data, parse, monkeypatch):
    flags = f"--arch sgbc_small {SGB_SIZES}"
    with pytest.raises(InputError, match="pass --parser"):
        inspect_sentence(untrained(graph_data, flags), parse.text)
    loader = "fairseq_syntax.tasks.decoding.raw_input.load_dependency_parser"
    monkeypatch.setattr(loader, lambda *settings: lambda texts: [parse])
    found = inspect_sentence(untrained(graph_data, flags, "--parser stanza"), parse.text, 1, 3)
    assert found.graph.words == list(parse.words)


def test_the_command_draws_a_graph_of_any_words(graph_data, tmp_path):
    checkpoint = train(graph_data, tmp_path, SGB_SIZES, "--arch sgbc_small --max-update 1")
    model, parses = export(checkpoint, graph_data, tmp_path / "model"), tmp_path / "odd.conllu"
    parses.write_text(format_graph(Graph.chain([*ODD, "\x1b[2J"])), encoding="utf-8")
    flags = "--max-len-b 3 --figure-format svg -o"
    table = run("fairseq-syntax", "inspect", model, parses, flags, tmp_path)
    assert all(word in table for word in ODD) and "\x1b" not in table
    assert not ElementTree.parse(tmp_path / "inspect.svg").findall(".//{*}script")


@pytest.fixture
def both():
    """A tree and a graph, with wide and narrow words."""
    words = [*ODD[:-1], "Donaudampfschifffahrt", "."]
    steps = [Step("S", 1, True), Step("NP", 2, True), *(Step(w, 3, tag="NN") for w in words)]
    rng = np.random.default_rng(0)
    attention = AttentionMap(["eins", "zwei", "drei"], steps, rng.dirichlet([1] * 3, len(steps)))
    weights = np.array([[[0.2, 0.8, 0], [0.1, 0.6, 0.3], [0, 0.5, 0.5]]])
    graph = GraphWeights("parse", ["a", "b", "c"], [2, 0, 2], ["nsubj", "root", "obj"], weights)
    return Inspection("", None, attention, graph)


def test_each_node_stands_over_its_own_weights_and_no_labels_collide(both):
    figure = both.figure()
    (axes,) = figure.axes
    texts = {text.get_text(): text for text in axes.texts}
    columns = zip(both.attention.steps, both.attention.weights, axes.collections)
    for step, weights, column in columns:
        corners = column.get_coordinates()
        x, y = texts[step.label].get_position()
        assert x == pytest.approx(corners[..., 0].mean()) and y < corners[..., 1].min()
        assert column.get_array().ravel().tolist() == weights.tolist()
        assert column.get_clim() == (0, 1)
    for token, (top, bottom) in zip(both.attention.source, pairwise(corners)):
        assert top[0, 1] < texts[token].get_position()[1] < bottom[0, 1]
    renderer = FigureCanvasAgg(figure).get_renderer()
    boxes = [text.get_window_extent(renderer) for text in axes.texts if text.get_text()]
    assert not any(a.overlaps(b) for a, b in combinations(boxes, 2))
    assert ElementTree.fromstring(both._repr_svg_()).tag.endswith("svg")


def test_a_ribbons_feet_are_as_wide_as_the_weights(both):
    (axes,) = both.figure().axes
    halves = [patch.get_path().vertices for patch in axes.patches if patch.get_alpha()]
    feet = np.array([abs(points[0, 0] - points[-1, 0]) for points in halves])
    np.testing.assert_allclose(feet / feet[0] * 0.8, [0.8, 0.1, 0.5, 0.3])
    assert {"← nsubj", "obj →"} < {text.get_text() for text in axes.texts}


def test_mistakes_are_named(corpus, tree_data, tree_model):
    for arguments, message in [
        ([corpus / "test.de.conllu", "--number 13"], "has 12 sentences"),
        ([corpus / "test.de"], "is a file"),
        ([corpus / "test.de", "--number 1"], r"test\.de, line 1: expected CoNLL-U"),
        (["Hund\udce4"], "not UTF-8"),
        (["' '"], "is empty"),
        (["'" + "Hund " * 120 + "'"], "holds at most 120"),
    ]:
        with pytest.raises(SystemExit, match=message):
            run("fairseq-syntax", "inspect", tree_model, *arguments)
    with pytest.raises(InputError, match="no attention"):
        inspect_sentence(untrained(tree_data, LSTM, "--decoder-attention 0"), "Hund", 1, 3)
