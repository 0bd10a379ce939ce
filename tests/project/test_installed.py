"""What only a real install shows. scripts/hosts.sh runs this from a wheel, an sdist and git."""

from pathlib import Path

import fairseq
import pytest
from support.commands import REPOSITORY, column, lines, spawn

import fairseq_syntax

pytestmark = pytest.mark.skipif(
    Path(fairseq_syntax.__file__).parents[1] != Path(fairseq.__file__).parents[1],
    reason="fairseq_syntax is not installed beside fairseq; see scripts/hosts.sh",
)


def test_the_bare_user_dir_trains_and_generates_from_any_folder(tree_data, tmp_path):
    plugin = [tree_data, "--user-dir fairseq_syntax --task syntax_translation"]
    model = "--arch seq2drnn_sync_small --criterion tree_cross_entropy"
    training = "--optimizer adam --batch-size 32 --max-update 2"
    done = spawn("fairseq-train", *plugin, model, training, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    decoding = "--post-process sentencepiece --scoring sacrebleu --max-len-b 8 --tree-output trees"
    checkpoint = "--path checkpoints/checkpoint_best.pt"
    done = spawn("fairseq-generate", *plugin, checkpoint, decoding, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert len(column(done.stdout, "D")) == len(lines(tmp_path / "trees")) == 12
    assert "BLEU = " in done.stdout


def test_the_hydra_example_finds_us_and_names_a_mistake_without_a_traceback(tmp_path):
    example = ["--config-dir", REPOSITORY / "examples/translation/hydra", "--config-name seq2drnn"]
    done = spawn("fairseq-hydra-train", *example, "task.data=nowhere", cwd=tmp_path)
    assert done.returncode == 1 and "Traceback" not in done.stderr
    assert "error: nowhere is not a data folder" in done.stderr
