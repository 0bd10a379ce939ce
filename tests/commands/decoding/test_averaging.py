"""`fairseq-syntax export` of several checkpoints."""

import pytest
import torch
from support import released
from support.commands import column, generate, run

from fairseq_syntax.compat.checkpoints.loading import read_checkpoint


@pytest.fixture(scope="module")
def v1(tmp_path_factory):
    return released.unpack(tmp_path_factory.mktemp("stored"))


def changed(checkpoint, path, change):
    state = torch.load(checkpoint)
    state["model"] = {name: change(name, w.clone()) for name, w in state["model"].items()}
    torch.save(state, path)
    return path


def export(v1, folder, *checkpoints):
    run("fairseq-syntax", "export", *checkpoints, "--data", v1 / "data", "-o", folder)
    return folder / "model.pt"


@pytest.mark.parametrize("arch", ["seq2drnn_sync", "sgbd"])
def test_each_weight_is_the_mean_and_the_result_decodes(v1, tmp_path, arch):
    first = v1 / f"{arch}.pt"  # Its embeddings are tied.
    others = [
        changed(
            first, tmp_path / f"{n}.pt", lambda _, w, n=n: w * n if w.is_floating_point() else w
        )
        for n in (0.5, 1.8)
    ]
    averaged = export(v1, tmp_path / "model", first, *others)
    before, after = (read_checkpoint(path)["model"] for path in (first, averaged))
    expected = {name: w * 1.1 if w.is_floating_point() else w for name, w in before.items()}
    for weights in (after, expected):
        weights.pop("decoder.embed_positions._float_tensor", None)  # fairseq never initialises it.
    torch.testing.assert_close(after, expected)
    assert all(column(generate(v1 / "data", averaged, "--beam 1 --max-len-b 5"), "D"))


def test_only_the_dictionaries_of_the_training_data_must_agree(v1, tmp_path):
    state = torch.load(v1 / "seq2drnn_sync.pt")
    paths = [tmp_path / f"{name}.pt" for name in ("short", "long", "other")]
    for path, length in zip(paths, (9, 99, 9)):
        state["task_state"]["length"] = length
        state["task_state"]["fingerprints"] |= {"dict.de.txt": "0"} if path == paths[2] else {}
        torch.save(state, path)
    assert export(v1, tmp_path / "model", *paths[:2]).exists()
    with pytest.raises(SystemExit, match="their dictionaries"):
        export(v1, tmp_path / "refused", paths[0], paths[2])


def test_other_models_and_other_vocabularies_are_refused(v1, tmp_path):
    first = v1 / "seq2drnn_sync.pt"
    other = changed(first, tmp_path / "other.pt", lambda name, w: w + ("version" in name))
    for path, part in ((v1 / "sgbd.pt", "decoder"), (other, "vocabularies")):
        with pytest.raises(SystemExit, match=f"cannot average .* differ in .*{part}"):
            export(v1, tmp_path / "model", first, path)
