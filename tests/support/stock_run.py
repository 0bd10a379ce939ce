"""Trains and decodes fairseq's own models. As a script, it does so without our package."""

import contextlib
import io
import sys
from pathlib import Path
from unittest import mock

import torch
from fairseq import checkpoint_utils, metrics
from fairseq.modules.transformer_layer import TransformerEncoderLayerBase
from fairseq_cli import generate, train

SIZES = "--encoder-embed-dim 8 --decoder-embed-dim 8 --encoder-layers 1 --decoder-layers 1"
MODELS = {
    "lstm": "--decoder-out-embed-dim 8",
    "transformer": "--encoder-ffn-embed-dim 12 --decoder-ffn-embed-dim 12",
}


def call(command, *argv):
    metrics.reset()
    vars(checkpoint_utils.save_checkpoint).pop("best", None)
    argv = ["fairseq", *map(str, argv), "--num-workers", "0", "--cpu"]
    with contextlib.redirect_stdout(io.StringIO()) as out, mock.patch("sys.argv", argv):
        command.cli_main()
    return out.getvalue().splitlines()


def train_and_decode(data, folder, *flags):
    """For each model, its weights after three updates and its scored translations."""
    results = {}
    for arch, sizes in MODELS.items():
        training = f"--arch {arch} {SIZES} {sizes} --optimizer adam --lr 0.1 --batch-size 8"
        training += " --max-update 3"
        call(train, data, *flags, *training.split(), "--save-dir", folder / arch)
        path = folder / arch / "checkpoint_last.pt"
        output = call(generate, data, *flags, "--path", path, "--beam", 2, "--max-len-b", 6)
        saved = torch.load(path, weights_only=False)["model"]
        # fairseq never sets the value of its _float_tensor buffers.
        weights = {name: saved[name] for name in saved if not name.endswith("_float_tensor")}
        results[arch] = weights, [line for line in output if line.startswith(("H-", "P-"))]
    return results


def pretend_to_be_trained():
    """Unrepaired, 0.12.2 decodes on today's torch only with such a layer, as when it validates."""
    trained = property(lambda layer: True, lambda layer, value: None)
    TransformerEncoderLayerBase.ever_training = trained


if __name__ == "__main__":
    pretend_to_be_trained()
    data, folder = map(Path, sys.argv[1:])
    torch.save(train_and_decode(data, folder), folder / "results.pt")
    assert "fairseq_syntax" not in sys.modules
