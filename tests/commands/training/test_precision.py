"""Every family of models in half precision, and on another device than the CPU."""

import copy
import functools
import math
from argparse import Namespace

import pytest
import torch
from fairseq import utils
from fairseq.checkpoint_utils import load_checkpoint_to_cpu
from fairseq.criterions.cross_entropy import CrossEntropyCriterion
from support.commands import PLUGIN, SGB_SIZES, TAGGER, TRAINING, TRANSFORMER, build, column, run
from support.pretend_gpu import PretendGpu, leave_on_host

from fairseq_syntax import InputError
from fairseq_syntax.training import autocast
from fairseq_syntax.training.syntax_cross_entropy import (
    SyntaxCrossEntropy,
    SyntaxCrossEntropyConfig,
)
from fairseq_syntax.training.tree_cross_entropy import TreeCrossEntropy

TREE = "--criterion tree_cross_entropy --arch"
LSTMS = "".join(
    f" --{side}coder-{size}"
    for side in ("en", "de")
    for size in ("embed-dim 10", "hidden-size 12", "layers 2")
)
LAYERS = TRANSFORMER.removeprefix("--arch transformer --max-update 1")
SHALLOW = "--max-tree-depth 3"  # An untrained model opens phrases for as long as it may.
TEMPLATE = "(S (NP) (VP) .)"
PARSING = "--task constituency_parsing"
FAMILIES = {
    "seq2drnn": f"{TREE} seq2drnn {LSTMS}",
    "seq2drnn_sync": f"{TREE} seq2drnn_sync {LSTMS}",
    "seq2drnn_attn": f"{TREE} seq2drnn_attn {LSTMS}",
    "position prior": f"{TREE} seq2drnn_sync {LSTMS} --position-prior on",
    "seq2drnn_transformer": f"{TREE} seq2drnn_transformer {LAYERS} --tree-hidden-size 12",
    "sgb_seq2drnn": f"{TREE} sgb_seq2drnn_small {SGB_SIZES} --tree-hidden-size 12",
    "syntax_transformer": f"{TAGGER} {LAYERS}",
    "sgbc": f"--arch sgbc_small {SGB_SIZES}",
    "sgbd": f"--arch sgbd_small {SGB_SIZES} --gat-edge-labels on",
    "seq2drnn_parser": f"{PARSING} {TREE} seq2drnn_parser {LSTMS}",
    "bert_parser": f"{PARSING} {TREE} bert_parser {LSTMS}",
}
MORE_FAMILIES = {
    "bert_tagger": f"{PARSING} {TAGGER} --arch bert_tagger",
    "transformer": f"--arch transformer {LAYERS} --criterion label_smoothed_cross_entropy",
    "lstm": f"--arch lstm {LSTMS} --encoder-bidirectional --decoder-out-embed-dim 10",
}
FLAGS = FAMILIES | MORE_FAMILIES
each_family = pytest.mark.parametrize("family", FAMILIES)


@pytest.fixture(scope="module")
def data_of(parser_data, graph_data):
    return lambda family: parser_data if PARSING in FLAGS[family] else graph_data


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
        cfg = SyntaxCrossEntropyConfig(label_smoothing=0.1, sentence_avg=False)
        return SyntaxCrossEntropy(task, cfg)(model, sample)[0]
    if task.makes_trees:
        return TreeCrossEntropy(task, 0.1, 1, 1, 1, False)(model, sample)[0]
    return CrossEntropyCriterion(task, False)(model, sample)[0]


@each_family
@pytest.mark.parametrize(
    "kind", ["bfloat16", "autocast", pytest.param("float16", marks=pytest.mark.gpu)]
)
def test_low_precision_gives_nearly_the_loss_and_finite_gradients(make, family, kind, monkeypatch):
    # Under autocast, torch asks oneDNN for a bfloat16 LSTM even on CPUs that have none.
    monkeypatch.setattr(torch.backends.mkldnn, "enabled", False)
    task, model, sample = make(family)
    expected = loss_of(task, model.eval(), sample).item()
    if kind == "float16":
        model, sample = model.cuda().half(), utils.move_to_cuda(sample)
    elif kind == "bfloat16":
        model.bfloat16()
    with torch.autocast("cpu", torch.bfloat16, enabled=kind == "autocast"):
        loss = loss_of(task, model, sample)
        loss_with_dropout = loss_of(task, model.train(), sample)
    assert loss.dtype == torch.float32
    assert loss.item() != expected and loss.item() == pytest.approx(expected, rel=0.02)
    loss_with_dropout.backward()
    for name, weight in model.named_parameters():
        assert not weight.requires_grad or weight.grad.isfinite().all(), name


@each_family
def test_no_tensor_is_on_the_wrong_device(make, family):
    task, model, sample = make(family)
    searches = [({"beam": 1}, {}), ({"beam": 2}, {}), ({"beam": 2, "sampling": True}, {})]
    if not task.is_parsing:
        searches += [({"print_alignment": "hard"}, {}), ({"score_reference": True}, {})]
    if task.makes_trees and not task.is_parsing:
        searches.append(({"beam": 2}, {"steering": [task.steer("prefix", "The")] * 4}))
    if "trees" in sample and not task.is_parsing:
        searches.append(({"beam": 2}, {"steering": [task.steer("template", TEMPLATE)] * 4}))
    expected = loss_of(task, model.eval(), sample).item()
    leave_on_host(model)
    with PretendGpu():
        assert loss_of(task, model, sample).item() == pytest.approx(expected, rel=1e-4)
        with pytest.raises(RuntimeError, match="on CUDA and on the host"):
            sample["id"] + torch.arange(4)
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
    common = [data, *PLUGIN, PARSING if PARSING in FLAGS[family] else ""]
    flags = [TRAINING.replace("--cpu", ""), FLAGS[family], training, "--optimizer grouped_adam"]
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


@pytest.fixture
def products():
    """For training and for the rest, the types of what linear layers have given."""
    seen = {True: set(), False: set()}

    def note(module, inputs, output):
        if isinstance(module, torch.nn.Linear):
            seen[torch.is_grad_enabled()].add(output.dtype)

    with torch.nn.modules.module.register_module_forward_hook(note):
        yield seen


@pytest.mark.parametrize("family", FLAGS)
def test_cpu_bf16_trains_in_bfloat16_and_keeps_float32_weights(data_of, family, tmp_path, products):
    train_and_decode(data_of(family), family, tmp_path, "--cpu --cpu-bf16", "--cpu")
    assert products == {True: {torch.bfloat16}, False: {torch.float32}}
    weights = load_checkpoint_to_cpu(str(tmp_path / "checkpoint_last.pt"))["model"]
    assert {x.dtype for x in weights.values() if x.is_floating_point()} == {torch.float32}
    assert torch.backends.mkldnn.enabled


@each_family
def test_the_models_take_the_output_of_a_bfloat16_lstm(make, family, monkeypatch):
    """oneDNN gives such an output, but only on some CPUs."""
    lstm = torch.lstm

    def rounded(*args):
        with torch.autocast("cpu", enabled=False):
            inputs, state = args[0].float(), [x.float() for x in args[1]]
            return tuple(x.bfloat16() for x in lstm(inputs, state, *args[2:]))

    task, model, sample = make(family)
    expected = loss_of(task, model.eval(), sample).item()
    monkeypatch.setattr(torch, "lstm", rounded)
    monkeypatch.setattr(torch._VF, "lstm", rounded, raising=False)
    with autocast.in_bfloat16(model, functools.partial(loss_of, task)) as compute_loss:
        (loss := compute_loss(model, sample)).backward()
    assert loss.item() == pytest.approx(expected, rel=0.02)


@pytest.mark.parametrize(("flags", "warnings"), [("avx2 avx512f", 1), ("avx512_bf16", 0)])
def test_a_cpu_without_bfloat16_is_warned_of_once(flags, warnings, tmp_path, monkeypatch, caplog):
    (tmp_path / "cpuinfo").write_text(f"flags\t\t: fpu {flags} sse\n")
    monkeypatch.setattr(autocast, "_CPU_INFO", tmp_path / "cpuinfo")
    autocast._warn_if_slow.cache_clear()
    for _ in range(2):
        with autocast.in_bfloat16(torch.nn.Linear(1, 1), loss_of):
            pass
    assert caplog.text.count("this CPU has no bfloat16 instructions") == warnings


def test_cpu_bf16_refuses_another_device_or_precision(graph_data, tmp_path):
    flags = "--cpu --cpu-bf16 --fp16 --fp16-no-flatten-grads"
    with pytest.raises(InputError, match="leave out --fp16"):
        train_and_decode(graph_data, "transformer", tmp_path, flags, "")
    elsewhere = torch.nn.Linear(1, 1, device="meta")
    with pytest.raises(InputError, match="add --cpu"), autocast.in_bfloat16(elsewhere, None):
        pass


@pytest.mark.gpu
@pytest.mark.parametrize("family", ["seq2drnn_transformer", "sgb_seq2drnn"])
def test_steered_search_runs_in_half_precision_on_a_gpu(make, family):
    task, model, sample = make(family)
    sample = utils.move_to_cuda(sample) | {"steering": [task.steer("template", TEMPLATE)] * 4}
    generator = task.build_generator([model.eval().cuda().half()], {"max_len_b": 8})
    assert all(found[0]["text"].endswith(".") for found in generator.generate([], sample))


@pytest.mark.gpu
@each_family
@pytest.mark.parametrize(
    ("training", "decoding"), [("--fp16 --fp16-no-flatten-grads", "--fp16"), ("--amp", "")]
)
def test_half_precision_trains_and_decodes_on_a_gpu(data_of, family, tmp_path, training, decoding):
    one_gpu = f"{training} --distributed-world-size 1"
    train_and_decode(data_of(family), family, tmp_path, one_gpu, decoding)
