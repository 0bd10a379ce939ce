"""Every family of models in half precision, and on another device than the CPU."""

import copy
import functools
import math
from argparse import Namespace

import pytest
import torch
from commands import PLUGIN, SGB_SIZES, TAGGER, TRAINING, TRANSFORMER, build, column, run
from fairseq.checkpoint_utils import load_checkpoint_to_cpu
from fairseq.criterions.cross_entropy import CrossEntropyCriterion
from pretend_gpu import CUDA, PretendGpu, leave_on_host

from fairseq_syntax.criterions.syntax_cross_entropy import SyntaxCrossEntropy
from fairseq_syntax.criterions.tree_cross_entropy import TreeCrossEntropy

TREE = "--criterion tree_cross_entropy --arch"
LSTMS = "".join(
    f" --{side}coder-{size}"
    for side in ("en", "de")
    for size in ("embed-dim 10", "hidden-size 12", "layers 2")
)
LAYERS = TRANSFORMER.removeprefix("--arch transformer --max-update 1")
SHALLOW = "--max-tree-depth 3"  # An untrained model opens phrases for as long as it may.
PARSING = "--task constituency_parsing"
FAMILIES = {
    "seq2drnn": f"{TREE} seq2drnn {LSTMS}",
    "seq2drnn_sync": f"{TREE} seq2drnn_sync {LSTMS}",
    "seq2drnn_transformer": f"{TREE} seq2drnn_transformer {LAYERS} --tree-hidden-size 12",
    "sgb_seq2drnn": f"{TREE} sgb_seq2drnn_small {SGB_SIZES} --tree-hidden-size 12",
    "syntax_transformer": f"{TAGGER} {LAYERS}",
    "sgbc": f"--arch sgbc_small {SGB_SIZES}",
    "sgbd": f"--arch sgbd_small {SGB_SIZES} --gat-edge-labels on",
    "seq2drnn_parser": f"{PARSING} {TREE} seq2drnn_parser {LSTMS}",
    "bert_parser": f"{PARSING} {TREE} bert_parser {LSTMS}",
}
each_family = pytest.mark.parametrize("family", FAMILIES)
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.fixture(scope="module")
def data_of(corpus, bert, graph_data, tmp_path_factory):
    treebank = tmp_path_factory.mktemp("treebank")
    splits = [x for name in ("train", "valid", "test") for x in (f"--{name}pref", corpus / "valid")]
    flags = "preprocess --treebank -s en --vocab-size 100 --destdir"
    run("fairseq-syntax", flags, treebank, *splits, "--bert", bert)
    return lambda family: treebank if PARSING in FAMILIES[family] else graph_data


@pytest.fixture(scope="module")
def make(data_of):
    """A family's task, and a fresh copy of its model and of a batch."""

    @functools.cache
    def built(family):
        torch.manual_seed(0)
        task, model = build(data_of(family), FAMILIES[family], SHALLOW)
        task.load_dataset("valid")
        dataset = task.dataset("valid")
        return task, (model, dataset.collater([dataset[index] for index in range(4)]))

    return lambda family: (built(family)[0], *copy.deepcopy(built(family)[1]))


def loss_of(task, model, sample):
    if "tags" in sample:
        return SyntaxCrossEntropy(task, False, 0.1, 0, False, 1)(model, sample)[0]
    if task.makes_trees:
        return TreeCrossEntropy(task, 0.1, 1, 1, False)(model, sample)[0]
    return CrossEntropyCriterion(task, False)(model, sample)[0]


@each_family
@pytest.mark.parametrize("autocast", [False, True], ids=["bfloat16", "autocast"])
def test_low_precision_gives_nearly_the_loss_and_finite_gradients(
    make, family, autocast, monkeypatch
):
    # Under autocast, torch asks oneDNN for a bfloat16 LSTM even on CPUs that have none.
    monkeypatch.setattr(torch.backends.mkldnn, "enabled", False)
    task, model, sample = make(family)
    expected = loss_of(task, model.eval(), sample).item()
    model = model if autocast else model.bfloat16()
    with torch.autocast("cpu", torch.bfloat16, enabled=autocast):
        loss = loss_of(task, model, sample)
        loss_with_dropout = loss_of(task, model.train(), sample)
    assert loss.dtype == torch.float32
    assert loss.item() != expected and loss.item() == pytest.approx(expected, rel=0.02)
    loss_with_dropout.backward()
    for name, weight in model.named_parameters():
        assert not weight.requires_grad or weight.grad.isfinite().all(), name


def test_the_pretend_gpu_objects_where_cuda_does():
    states = torch.ones(3)
    with PretendGpu():
        assert states.device == CUDA
        states + torch.arange(3, device=states.device) + torch.arange(3).to(states)
        states[torch.arange(2)].cpu().numpy()
        for mistake in (
            lambda: states + torch.arange(3),
            lambda: torch.zeros(3)[states.long()],
            lambda: torch.cat([states.cpu(), states]),
            states.numpy,
        ):
            with pytest.raises(RuntimeError, match="on CUDA"):
                mistake()


@each_family
def test_no_tensor_is_on_the_wrong_device(make, family):
    task, model, sample = make(family)
    searches = [({"beam": 1}, {}), ({"beam": 2}, {}), ({"beam": 2, "sampling": True}, {})]
    if not task.is_parsing:
        searches += [({"print_alignment": "hard"}, {}), ({"score_reference": True}, {})]
    if task.makes_trees and not task.is_parsing:
        for kind, text in (("template", "(S (NP) (VP) .)"), ("prefix", "The"))["tags" in sample :]:
            searches.append(({"beam": 2}, {"steering": [task.steer(kind, text)] * 4}))
    expected = loss_of(task, model.eval(), sample).item()
    leave_on_host(model)
    with PretendGpu():
        assert loss_of(task, model, sample).item() == pytest.approx(expected, rel=1e-4)
    model.train()
    with PretendGpu():
        loss_of(task, model, sample)
    model.eval()
    for flags, steering in searches:
        generator = task.build_generator([model], Namespace(max_len_b=3, **flags))
        with PretendGpu():
            found = task.inference_step(generator, [model], sample | steering)
        assert len(found) == 4 and all(math.isfinite(best["score"]) for best, *_ in found)


def train_and_decode(data, family, folder, training, decoding):
    """Two updates that must not overflow, then beam search."""
    common = [data, *PLUGIN, PARSING * (PARSING in FAMILIES[family])]
    flags = [TRAINING.replace("--cpu", ""), FAMILIES[family], training, "--optimizer grouped_adam"]
    short = "--fp16-init-scale 1 --batch-size 4 --max-update 2 --max-epoch 1 --disable-validation"
    run("fairseq-train", *common, *flags, short, "--save-dir", folder)
    checkpoint = folder / "checkpoint_last.pt"
    state = load_checkpoint_to_cpu(str(checkpoint))
    # An update whose gradients are not finite is skipped, and its batch is spent.
    assert state["optimizer_history"][-1]["num_updates"] == 2
    assert state["extra_state"]["train_iterator"]["iterations_in_epoch"] == 2
    assert all(x.isfinite().all() for name, x in state["model"].items() if "weight" in name)
    flags = "--gen-subset valid --beam 2 --max-len-b 6 --num-workers 0 --path"
    scores = column(run("fairseq-generate", *common, SHALLOW, decoding, flags, checkpoint), "H", 1)
    assert len(scores) == 24 and all(math.isfinite(float(score)) for score in scores)


def test_fairseqs_fp16_trains_and_decodes_on_the_cpu(graph_data, tmp_path):
    training = "--cpu --fp16 --fp16-no-flatten-grads"
    train_and_decode(graph_data, "sgb_seq2drnn", tmp_path, training, "--cpu --fp16")


@pytest.mark.gpu
@needs_gpu
@each_family
@pytest.mark.parametrize(
    ("training", "decoding"), [("--fp16 --fp16-no-flatten-grads", "--fp16"), ("--amp", "")]
)
def test_half_precision_trains_and_decodes_on_a_gpu(data_of, family, tmp_path, training, decoding):
    one_gpu = f"{training} --distributed-world-size 1"
    train_and_decode(data_of(family), family, tmp_path, one_gpu, decoding)
