"""`fairseq-syntax export` of several checkpoints."""

import pytest
import torch
from support.commands import column, generate, run, weights


def export(v1, *checkpoints):
    run("fairseq-syntax", "export", *checkpoints, "--data", v1 / "data", "-o", v1 / "model")
    return v1 / "model/model.pt"


def scaled(tensors, factor):
    return {name: w * factor if w.is_floating_point() else w for name, w in tensors.items()}


@pytest.mark.parametrize("arch", ["seq2drnn_sync", "sgbd"])
def test_each_weight_is_the_mean_whatever_the_training_lengths(v1, arch):
    first, others = v1 / f"{arch}.pt", {0.5: v1 / "a.pt", 1.8: v1 / "b.pt"}
    state = torch.load(first)  # Its embeddings are tied.
    for factor, path in others.items():
        state["task_state"]["length"] = int(10 * factor)
        torch.save(state | {"model": scaled(state["model"], factor)}, path)
    averaged = export(v1, first, *others.values())
    torch.testing.assert_close(weights(averaged), scaled(weights(first), 1.1))
    assert all(column(generate(v1 / "data", averaged, "--beam 1 --max-len-b 5"), "D"))


def test_other_models_vocabularies_and_dictionaries_are_refused(v1):
    state = torch.load(first := v1 / "seq2drnn_sync.pt")
    versions = {name: w + ("version" in name) for name, w in state["model"].items()}
    torch.save(state | {"model": versions}, v1 / "a.pt")
    state["task_state"]["fingerprints"]["dict.de.txt"] = "0"
    torch.save(state, v1 / "b.pt")
    for name, part in (("sgbd", "decoder"), ("a", "vocabularies"), ("b", "their dictionaries")):
        with pytest.raises(SystemExit, match=f"cannot average .* differ in .*{part}"):
            export(v1, first, v1 / f"{name}.pt")
