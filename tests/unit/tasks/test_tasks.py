"""A task gives its models what they need, in whatever order it is called."""

from dataclasses import fields

import pytest
import torch
from fairseq import options, tasks
from fairseq.dataclass.configs import GenerationConfig
from fairseq.dataclass.utils import convert_namespace_to_omegaconf
from support.commands import PLUGIN, SGB_SIZES, build, words
from torch.utils._pytree import tree_map

import fairseq_syntax
from fairseq_syntax import InputError
from fairseq_syntax.generation.flags import SearchFlags
from fairseq_syntax.training.tree_cross_entropy import TreeCrossEntropy


def set_up(data, *flags, parser=options.get_training_parser):
    args = options.parse_args_and_arch(parser(), words(data, *PLUGIN, *flags))
    cfg = convert_namespace_to_omegaconf(args)
    return tasks.setup_task(cfg.task), cfg


def first_batch(dataset):
    return dataset.collater([dataset[index] for index in range(4)])


@pytest.mark.parametrize(
    ("arch", "has_trees", "has_pieces", "has_edges"),
    [
        ("lstm", False, False, False),
        ("seq2drnn_small", True, False, False),
        (f"bert_transformer_small {SGB_SIZES}", False, True, False),
        (f"sgb_seq2drnn_small {SGB_SIZES}", True, True, True),
    ],
)
def test_a_batch_has_just_what_the_model_needs_even_if_it_was_loaded_first(
    graph_data, arch, has_trees, has_pieces, has_edges
):
    task, cfg = set_up(graph_data, "--arch", arch)
    task.load_dataset("valid")
    task.build_model(cfg.model)
    early = first_batch(task.dataset("valid"))
    task.load_dataset("valid")
    torch.testing.assert_close(early, first_batch(task.dataset("valid")))
    graph = early["net_input"].get("graph", {})
    found = "trees" in early, "windows" in graph, "edges" in graph
    assert found == (has_trees, has_pieces, has_edges)


def test_the_command_and_not_the_criterion_says_which_splits_are_decoded(tree_data):
    training, _ = set_up(tree_data, "--arch seq2drnn_small")
    flags = "--path model.pt --gen-subset valid"
    decoding, _ = set_up(tree_data, flags, parser=options.get_generation_parser)
    assert [*map(training.is_for_loss, ("train", "valid", "test"))] == [True, True, False]
    assert not decoding.is_for_loss("valid")


def test_a_model_for_a_checkpoint_does_not_make_the_next_one_so(tree_data, tmp_path):
    task, cfg = set_up(tree_data, "--arch seq2drnn_small --save-dir", tmp_path)
    task.build_model(cfg.model, from_checkpoint=True)
    assert task.is_fresh_start


def test_the_loss_uses_no_weight_outside_the_models_forward(tree_data):
    """Or torch's distributed training, with --find-unused-parameters, marks it twice."""
    task, model = build(tree_data, "--arch seq2drnn_attn_small")
    task.load_dataset("valid")
    model.register_forward_hook(lambda *call: tree_map(torch.Tensor.detach, call[-1]))
    loss, *_ = TreeCrossEntropy(task, 0.1, 1, 1, 1, False)(
        model, first_batch(task.dataset("valid"))
    )
    assert loss > 0 and not loss.requires_grad


def test_python_takes_the_search_flags_of_the_task_too(tree_model):
    model = fairseq_syntax.load(tree_model)
    sentence, search = "Der Hund sieht die Katze.", {"beam": 2, "max_len_b": 30}
    assert model.translate(sentence, **search).tree.depth > 2
    assert model.translate(sentence, **search, max_tree_depth=2).tree.depth <= 2
    with pytest.raises(InputError, match="--tree-order must be one of"):
        model.translate(sentence, tree_order="upwards")


def test_our_search_flags_have_fairseqs_types_and_defaults():
    theirs = {(flag.name, flag.type, flag.default) for flag in fields(GenerationConfig)}
    assert {(flag.name, flag.type, flag.default) for flag in fields(SearchFlags)} < theirs
