"""fairseq-hydra-train gives what the command line gives."""

from unittest import mock

import pytest
import torch
from fairseq import tasks
from fairseq.dataclass import utils
from fairseq.dataclass.configs import FairseqConfig
from fairseq.dataclass.initialize import add_defaults
from fairseq.models import MODEL_REGISTRY
from omegaconf import OmegaConf, ValidationError
from support import quick_hydra
from support.commands import (
    PLUGIN,
    REPOSITORY,
    build,
    column,
    configure,
    generate,
    spawn,
    train,
    weights,
)

from fairseq_syntax.models.bert_tagger import BertTaggerModel
from fairseq_syntax.models.parser import ParserModel
from fairseq_syntax.models.syntax_model import SyntaxModel

PRESETS = [name for name, model in MODEL_REGISTRY.items() if issubclass(model, SyntaxModel)]


def build_from_yaml(text):
    """The model that fairseq-hydra-train builds, by the steps that it takes."""
    cfg = OmegaConf.merge(OmegaConf.structured(FairseqConfig), OmegaConf.create(text))
    cfg = OmegaConf.create(OmegaConf.to_container(cfg, resolve=True, enum_to_str=True))
    add_defaults(cfg)
    return tasks.setup_task(cfg.task).build_model(cfg.model)


@pytest.fixture
def constant_weights(monkeypatch):
    """Drawing the weights of the large presets would take most of the time."""
    for draw in ("uniform_", "normal_"):
        monkeypatch.setattr(torch.Tensor, draw, lambda tensor, *args, **kwargs: tensor)


@pytest.mark.usefixtures("constant_weights")
@pytest.mark.parametrize("preset", PRESETS)
def test_a_preset_builds_the_model_of_the_command_line(graph_data, parser_data, preset):
    data, task = graph_data, "syntax_translation"
    if issubclass(MODEL_REGISTRY[preset], ParserModel | BertTaggerModel):
        data, task = parser_data, "constituency_parsing"
    _, expected = build(data, f"--task {task} --arch {preset}")
    model = build_from_yaml(f"task: {{_name: {task}, data: '{data}'}}\nmodel: {{_name: {preset}}}")
    assert describe(model) == describe(expected)


def describe(model):
    """Every weight's shape, and every module's kind and plain settings."""
    shapes = {name: (w.shape, w.requires_grad) for name, w in model.named_parameters()}
    settings = {
        (name, key): value
        for name, module in model.named_modules()
        for key, value in vars(module).items()
        if type(value) in (bool, int, float, str) and key != "_incremental_state_id"  # A UUID.
    }
    return shapes | settings | {name: type(module) for name, module in model.named_modules()}


@pytest.mark.parametrize(
    "flags",
    [
        "--arch seq2drnn_sync --word-context off --criterion tree_cross_entropy --update-freq 2",
        "--arch sgbd_small --optimizer grouped_adam --lr 0.5 --eval-bleu-args '{\"beam\": 2}'",
        "--arch transformer --task translation --bpe sentencepiece --sentencepiece-model a.model",
    ],
)
def test_the_suites_shortcut_gives_plain_hydras_config(flags):
    configure("earlier", flags, "--seed 7")["common"]["cpu"] = True  # This must leave no trace.
    with mock.patch.multiple(utils, **quick_hydra.PLAIN):
        expected = configure("data", flags)
    assert repr(configure("data", flags)) == repr(expected)


def test_a_switch_that_yaml_reads_as_a_boolean_is_refused(tree_data):
    text = f"task: {{_name: syntax_translation, data: '{tree_data}'}}\n"
    with pytest.raises(ValidationError, match=r"expected one of \[on, off\]"):
        build_from_yaml(text + "model: {_name: seq2drnn_sync, word_context: off}")


def test_the_example_trains_the_same_weights_as_its_flags(tree_data, tmp_path):
    example = ["--config-dir", REPOSITORY / "examples/translation/hydra", "--config-name seq2drnn"]
    # An editable install is not beside fairseq, so there the example's bare name is not found.
    paths = [f"common.user_dir={PLUGIN[1]}", f"task.data={tree_data}"]
    model = "model._name=seq2drnn_sync_small model.word_context=off"
    brief = "optimization.max_update=2 common.cpu=true dataset.num_workers=0"
    done = spawn("fairseq-hydra-train", *example, *paths, model, brief, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    flags = "--arch seq2drnn_sync_small --word-context off --criterion tree_cross_entropy"
    settings = "--lr 1e-3 --clip-norm 1 --batch-size 64 --max-update 2"
    saved = tmp_path / "checkpoints/checkpoint_last.pt", train(tree_data, tmp_path, flags, settings)
    torch.testing.assert_close(*map(weights, saved), rtol=0, atol=0)
    assert len(column(generate(tree_data, saved[0], "--beam 1 --max-len-b 5"), "D")) == 12
