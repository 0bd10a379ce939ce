"""What a search asks of torch and of the device. These counts are the same on any machine."""

from argparse import Namespace
from runpy import run_path

import pytest
import torch
from commands import REPOSITORY, train
from fairseq.checkpoint_utils import load_model_ensemble_and_task

from fairseq_syntax.generation.search import Search
from fairseq_syntax.modules import tree_steps

LSTM = "--arch lstm --encoder-bidirectional --encoder-embed-dim 32 --decoder-embed-dim 32"


Counter = run_path(str(REPOSITORY / "scripts/count_calls.py"))["Counter"]


def searcher(checkpoint, steer=None, **flags):
    """A function that decodes 16 sentences at beam 5."""
    models, _, task = load_model_ensemble_and_task([str(checkpoint)])
    task.load_dataset("valid")
    sample = task.dataset("valid").collater([task.dataset("valid")[i] for i in range(16)])
    if steer:
        sample["steering"] = [task.steer("template", steer)] * 16
    generator = task.build_generator([models[0].eval()], Namespace(beam=5, **flags))
    return lambda: task.inference_step(generator, models, sample)


def count(search):
    with Counter() as counter:
        search()
    return counter


def trees(results):
    return [[h["tree"] for h in found] for found in results]


@pytest.fixture
def as_on_a_gpu(monkeypatch):
    return lambda: monkeypatch.setattr(tree_steps, "SHARING_DEVICES", ())


def test_calls_and_waits_against_fairseqs_search(tree_data, tree_checkpoint, tmp_path, as_on_a_gpu):
    """Both write 12 tokens, so that neither count depends on when a model stops."""
    lstm = train(tree_data, tmp_path, LSTM, "--decoder-out-embed-dim 32 --max-update 1")
    length = {"min_len": 12, "max_len_b": 12}
    theirs, search = count(searcher(lstm, **length)), searcher(tree_checkpoint, **length)
    on_a_cpu = count(search)
    assert on_a_cpu.calls < 3 * theirs.calls and on_a_cpu.waits < 1.5 * theirs.waits
    as_on_a_gpu()
    assert count(search).waits < theirs.waits / 2


def test_sharing_states_changes_no_result(tree_checkpoint, as_on_a_gpu, monkeypatch):
    monkeypatch.setattr(tree_steps, "_WORTH_SHARING", 0)
    search = searcher(tree_checkpoint, max_len_b=20)
    shared = trees(search())
    as_on_a_gpu()
    assert trees(search()) == shared


STEPS = ("open_phrases", "choose_words", "add_leaves")
STEERED = {"steer": "(S (NP) (VP (VBZ) (*)) .)", "no_repeat_ngram_size": 2, "distinct_shapes": True}


@pytest.mark.parametrize("flags", [{}, STEERED], ids=["free", "steered"])
def test_a_step_never_waits(tree_checkpoint, monkeypatch, as_on_a_gpu, flags):
    counter = Counter()
    for name in STEPS:
        step = getattr(Search, name)

        def counted(*args, step=step):
            with counter:
                return step(*args)

        monkeypatch.setattr(Search, name, counted)
    as_on_a_gpu()
    searcher(tree_checkpoint, max_len_b=12, **flags)()
    assert counter.calls > 1000 and counter.waits == 0


@pytest.mark.parametrize("name", STEPS)
def test_a_step_compiles_to_one_graph(tree_checkpoint, monkeypatch, as_on_a_gpu, name):
    as_on_a_gpu()
    search, step, graphs = searcher(tree_checkpoint, max_len_b=4), getattr(Search, name), []
    expected = trees(search())
    compiled = torch.compile(step, fullgraph=True, backend=lambda g, _: graphs.append(g) or g)
    monkeypatch.setattr(Search, name, lambda *args: (step if graphs else compiled)(*args))
    with torch._dynamo.config.patch(allow_rnn=True):  # The weights lie in an nn.LSTM.
        assert trees(search()) == expected and len(graphs) == 1
