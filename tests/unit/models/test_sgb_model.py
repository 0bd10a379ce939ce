"""BERT, graph attention and the two decoders, against slow references and each other."""

import random
from dataclasses import replace

import pytest
import torch
import transformers
from fairseq import utils
from support.commands import SGB_SIZES, build, preprocess
from support.tiny.bert import WINDOW, build_bert
from torch.nn import functional as F

from fairseq_syntax import InputError
from fairseq_syntax.data.annotations.dependencies import collate_dependencies
from fairseq_syntax.syntax.conllu import read_graphs
from fairseq_syntax.syntax.graph import Graph

ARCHS = ["bert_transformer_small", "sgbc_small", "sgbd_small --gat-edge-labels on"]
CONTROLS = ["sgbc_small --graph-control random", "sgbc_small --graph-control chain"]
PREFIX = torch.tensor([[2, 7, 9, 5, 11]])


@pytest.fixture(scope="module", params=["bert", "xlm-roberta"])
def either_kind(request, corpus, bert, graph_data, tmp_path_factory):
    """A BERT folder and data made for it."""
    if request.param == "bert":
        return bert, graph_data
    other = build_bert(tmp_path_factory.mktemp("xlmr"), corpus / "train.de", request.param)
    return other, preprocess(corpus, tmp_path_factory.mktemp("d"), "--source-graphs --bert", other)


@pytest.fixture(scope="module")
def graphs(corpus):
    parsed = list(read_graphs(corpus / "test.de.conllu"))
    return [*parsed[:3], Graph.chain(["Hund"]), Graph()]


def make(data, arch, is_new=False):
    torch.manual_seed(0)
    task, model = build(data, SGB_SIZES, "--arch", arch)
    for name, weight in model.named_parameters():
        if "graph.out_proj" in name and not is_new:  # It begins at zero, which would hide faults.
            torch.nn.init.normal_(weight, std=0.2)
    return task, model.eval()


def batch(task, graphs):
    """The net input, and the place of each graph in it."""
    tokens = task.raw_input.encode(graphs)
    dataset = task.build_dataset_for_inference(tokens, [len(ids) for ids in tokens])
    sample = dataset.collater([dataset[i] for i in range(len(graphs))])
    return sample["net_input"], sample["id"].argsort()


def logits(task, model, graphs):
    net_input, places = batch(task, graphs)
    return model(**net_input, prev_output_tokens=PREFIX.expand(len(graphs), -1))[0][places]


def dense_gat(gat, x, heads, relations):
    """One sentence, from the formula: e(i, j) = LeakyReLU(a · [W x_i, W x_j, W_e edge(j → i)])."""
    kinds = {(i, i): 0 for i in range(len(x))}
    for word, (head, relation) in enumerate(zip(heads, relations)):
        if head:
            kinds[word, head - 1], kinds[head - 1, word] = 1 + 2 * relation, 2 + 2 * relation
    for index, layer in enumerate(gat.layers):
        z = ((F.elu(x) if index else x) @ layer.lin.weight.t()).view(len(x), layer.heads, -1)
        scores = torch.full((len(x), len(x), layer.heads), -torch.inf)
        for (i, j), kind in kinds.items():
            score = z[i] * layer.att_dst[0] + z[j] * layer.att_src[0]
            if gat.embed_edges:
                edge = layer.lin_edge.weight @ gat.embed_edges.weight[kind]
                score = score + edge.view_as(score) * layer.att_edge[0]
            scores[i, j] = F.leaky_relu(score.sum(dim=1), 0.2)
        x = torch.einsum("ijh,jhd->ihd", scores.softmax(dim=1), z).flatten(1) + layer.bias
    return x


@pytest.mark.parametrize("labels", ["on", "off"])
def test_the_encoder_equals_bert_then_word_means_then_dense_gat(either_kind, graphs, labels):
    folder, data = either_kind
    task, model = make(data, f"sgbd_small --gat-edge-labels {labels}")
    net_input, places = batch(task, graphs[:4])
    out = model.encoder(**net_input)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    bert = transformers.AutoModel.from_pretrained(folder).eval()
    for graph, place in zip(graphs, places):
        words = [tokenizer.encode(word, add_special_tokens=False) for word in graph.words]
        ids = [tokenizer.cls_token_id, *(i for word in words for i in word), tokenizer.sep_token_id]
        if len(ids) > WINDOW:
            continue
        pieces = bert(torch.tensor([ids])).last_hidden_state[0]
        means = torch.stack([p.mean(dim=0) for p in pieces[1:-1].split([*map(len, words)])])
        relations = [task.vocabularies.graphs.relations.index(r) for r in graph.relations]
        nodes = dense_gat(model.encoder.gat, means, graph.heads, relations)
        expected = torch.cat([model.encoder.project(pieces), model.encoder.graph_norm(nodes)])
        actual = out["encoder_out"][0][~out["encoder_padding_mask"][0][place], place]
        torch.testing.assert_close(actual, expected, atol=1e-4, rtol=1e-4)
        checked = graph
    assert checked == graphs[3]


@pytest.mark.parametrize("arch", [*ARCHS, *CONTROLS])
def test_alone_equals_batched(either_kind, graphs, arch):
    task, model = make(either_kind[1], arch)
    alone = torch.cat([logits(task, model, [graph]) for graph in graphs])
    torch.testing.assert_close(logits(task, model, graphs), alone, atol=1e-4, rtol=1e-4)
    assert not torch.allclose(alone[0], alone[1], atol=1e-3)


@pytest.mark.parametrize(
    ("arch", "sees_heads", "sees_relations"),
    [
        ("bert_transformer_small", False, False),
        ("sgbc_small", True, False),
        ("sgbd_small", True, False),
        ("sgbc_small --gat-edge-labels on", True, True),
        ("sgbd_small --gat-edge-labels on --graph-control random", False, False),
        ("sgbc_small --graph-control chain", False, False),
    ],
)
def test_what_changes_the_output(graph_data, arch, sees_heads, sees_relations):
    task, model = make(graph_data, arch)
    graph = Graph.chain(["Der", "Hund", "sieht", "uns"])
    changes = replace(graph, heads=(0, 1, 2, 1)), replace(graph, relations=("det",) * 4)
    before, *after = (logits(task, model, [g]) for g in (graph, *changes))
    assert [not torch.equal(before, x) for x in after] == [sees_heads, sees_relations]


@pytest.mark.parametrize("arch", ARCHS)
def test_incremental_decoding_equals_the_full_pass_through_a_reordering(graph_data, graphs, arch):
    task, model = make(graph_data, arch)
    net_input, _ = batch(task, graphs)
    prefix = torch.randint(4, 50, (len(graphs), 4))
    encoded = model.encoder(**net_input)
    expected, extra = model.decoder(prefix, encoder_out=encoded)
    state, order = {}, torch.arange(len(graphs))
    for step in range(4):
        if step == 2:  # Sentences finish, as in a beam search.
            order = torch.tensor([3, 0, 0])
            encoded = model.encoder.reorder_encoder_out(encoded, order)
            model.decoder.reorder_incremental_state_scripting(state, order)
        found, _ = model.decoder(prefix[order, : step + 1], encoded, incremental_state=state)
        torch.testing.assert_close(found[:, 0], expected[order, step], atol=1e-4, rtol=1e-4)
    attention, is_pad = extra["attn"][0], net_input["src_tokens"].eq(1)
    torch.testing.assert_close(attention.sum(dim=2), torch.ones(len(graphs), 4))
    assert attention.transpose(1, 2)[is_pad].eq(0).all()


@pytest.mark.parametrize("fusion", ["dual_sum", "dual"])
def test_sgbd_begins_as_sgbc(graph_data, graphs, fusion):
    task, dual = make(graph_data, f"sgbd_small --graph-fusion {fusion}", is_new=True)
    _, single = make(graph_data, "sgbc_small")
    weights = {name.replace("attn.source", "attn"): x for name, x in dual.state_dict().items()}
    assert not single.load_state_dict(weights, strict=False).missing_keys
    torch.testing.assert_close(logits(task, dual, graphs), logits(task, single, graphs))


def test_bert_fetches_no_kernels_from_the_hub(graph_data):
    assert not make(graph_data, "sgbc_small")[1].encoder.bert.model.use_kernels


@pytest.mark.parametrize("arch", ARCHS)
def test_beams_that_share_their_source_equal_the_full_pass(graph_data, graphs, arch):
    task, model = make(graph_data, arch)
    plain = model.encoder(**batch(task, graphs[:3])[0])
    encoded, state = plain, {}
    sentences, prefix = torch.arange(3), torch.full((3, 1), 2)
    steps = [  # Each reordering, with the number of sources that are then held.
        ([0, 0, 1, 1, 2, 2], 3),
        ([1, 0, 2, 2, 5, 4], 3),
        ([4, 5, 2, 3, 0, 1], 3),
        ([0, 1, 1, 5, 4, 4], 2),
        ([3, 0, 1], 3),
        ([2, 2, 0, 0], 2),
    ]
    for order, held in steps:
        order = torch.tensor(order)
        sentences, prefix = sentences[order], prefix[order]
        encoded = model.encoder.reorder_encoder_out(encoded, order)
        model.decoder.reorder_incremental_state_scripting(state, order)
        copied = {
            name: [x[:, sentences] if name.endswith("_out") else x[sentences]]
            for name, (x,) in plain.items()
        }
        torch.testing.assert_close(dict(encoded), copied)
        found, extra = model.decoder(prefix, encoded, incremental_state=state)
        expected, full = model.decoder(prefix, copied)
        torch.testing.assert_close(found, expected[:, -1:], atol=1e-4, rtol=1e-4)
        torch.testing.assert_close(extra["attn"][0], full["attn"][0][:, -1:], atol=1e-4, rtol=1e-4)
        rows = {len(x["prev_key"]) for name, x in state.items() if name.endswith("attn_state")}
        assert rows == {held, len(order)}
        prefix = torch.cat([prefix, torch.randint(4, 50, (len(order), 1))], dim=1)


def test_a_sentences_random_tree_never_changes():
    """Models trained with --graph-control random depend on it. These edges are release 0.1's."""
    pieces, words = [torch.arange(7), torch.arange(5)], torch.tensor([0, 0, 1, 0])
    graph = collate_dependencies(pieces, [words.repeat(5), words.repeat(3)])
    assert graph["edges"]["random"].tolist() == [[2, 3, 0, 1, 7, 5], [1, 2, 3, 4, 6, 7]]


def test_each_word_stands_for_the_source_token_in_which_it_begins(graph_data, corpus):
    task, _ = make(graph_data, "sgbc_small")
    graphs = list(read_graphs(corpus / "valid.de.conllu"))
    net_input, places = batch(task, graphs)
    anchors = net_input["graph"]["anchors"][:, net_input["graph"]["piece_padding"].size(1) :]
    assert any(token.size == 2 for graph in graphs for token in graph.tokens)
    for graph, place in zip(graphs, places):
        spelt = [token.text for token in graph.tokens for _ in range(token.size)]
        for word, anchor in zip(spelt, anchors[place]):
            rest = task.src_dict.string(net_input["src_tokens"][place, anchor:], "sentencepiece")
            assert rest.startswith(word)


def test_every_awkward_word_is_one_node_with_at_least_one_piece(either_kind):
    task, model = make(either_kind[1], "sgbd_small")
    words = ["\u00ad", "26 000", "\u200b", "[SEP]", "<pad>", "🙂🙂", "世界杯", "\U000fe4fa"]
    graph = batch(task, [Graph.chain(words)])[0]["graph"]
    assert len(graph["word_starts"].unique()) == len(words)
    spec = task.vocabularies.graphs.bert.spec
    inner = task.raw_input.encode([Graph.chain(words)]).graphs[0].pieces[1:-1]
    assert not {spec.first, spec.last, spec.pad} & set(inner)
    assert logits(task, model, [Graph.chain(words)]).isfinite().all()


@pytest.mark.parametrize("length", [WINDOW - 2, WINDOW - 1, 3 * WINDOW + 5])
def test_a_long_source_is_read_whole_in_windows_with_context_on_both_sides(either_kind, length):
    task, model = make(either_kind[1], "sgbc_small")
    tokenizer = task.vocabularies.graphs.bert
    single = [w for w in ("der", "die", "das", "den", "ein", "dem") if len(tokenizer.word(w)) == 1]
    graph = Graph.chain(random.Random(0).choices(single, k=length))
    ids = torch.tensor(task.raw_input.encode([graph]).graphs[0].pieces)
    windows = batch(task, [graph])[0]["graph"]["windows"]
    assert windows["ids"].size(1) == WINDOW and (len(windows["ids"]) > 1) == (length > WINDOW - 2)
    assert torch.equal(windows["ids"].flatten()[windows["read"][0]], ids)
    places, margin = torch.arange(len(ids)), WINDOW // 4 - 1
    before = windows["read"][0] % WINDOW
    assert (before >= places.clamp(max=margin)).all()
    assert (WINDOW - 1 - before >= places.flip(0).clamp(max=margin)).all()
    assert logits(task, model, [graph]).isfinite().all()


@pytest.mark.parametrize("arch", [*ARCHS, "sgbc_small --freeze-bert"])
@pytest.mark.parametrize(
    ("device", "dtype"),
    [
        ("cpu", torch.float32),
        ("cpu", torch.bfloat16),
        pytest.param("cuda", torch.float16, marks=pytest.mark.gpu),
    ],
)
def test_every_trainable_weight_gets_a_gradient(graph_data, graphs, arch, device, dtype):
    task, model = make(graph_data, arch)
    for sentences in (graphs, graphs[3:4]):  # The second has no edges.
        model.to(device, dtype).train().zero_grad()
        net_input = batch(task, sentences)[0]
        net_input["prev_output_tokens"] = PREFIX.expand(len(sentences), -1)
        model(**utils.apply_to_sample(lambda t: t.to(device), net_input))[0].mean().backward()
        for name, weight in model.named_parameters():
            assert weight.requires_grad == ("freeze" not in arch or ".bert." not in name)
            assert not weight.requires_grad or weight.grad.isfinite().all(), name


@pytest.mark.parametrize(
    ("arch", "message"),
    [
        ("sgbc_small --bert-layers 3", "this BERT has 2"),
        ("sgbc_small --gat-heads 5", "--gat-heads must divide"),
        ("bert_transformer_small --graph-control random", "has no graph"),
        ("sgbc_small --bert /no/such/folder", "--bert says where"),
    ],
)
def test_impossible_models_are_refused(graph_data, arch, message):
    with pytest.raises(InputError, match=message):
        make(graph_data, arch)


def test_data_without_parses_is_refused(tree_data):
    with pytest.raises(InputError, match="preprocess --source-graphs"):
        make(tree_data, "sgbc_small")
