"""`export --plain`."""

import json
import os
import subprocess
import sys

import pytest
import torch
from support.commands import (
    FROZEN,
    REPOSITORY,
    TAGGER,
    TRANSFORMER,
    column,
    generate,
    run,
    train,
    translate,
)

SEARCH = "--beam 2 --max-len-b 8"


def export_plain(checkpoint, data, folder):
    run("fairseq-syntax", "export --plain", checkpoint, "--data", data, "-o", folder)
    return folder / "model.pt"


def test_fairseq_alone_gives_the_same_output(corpus, teaching_data, taught, tmp_path):
    state = torch.load(export_plain(taught, teaching_data, tmp_path), weights_only=True)
    assert {name.split(".")[0] for name in state["model"]} == {"encoder", "decoder"}
    assert not [
        x for x in ("syntax", "tagger", "grouped") if x in json.dumps(state["cfg"]["model"])
    ]
    argv = [sys.executable, REPOSITORY / "tests/support/plain_run.py", teaching_data, tmp_path]
    guarded = {k: v for k, v in os.environ.items() if k != "TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD"}
    done = subprocess.run([*argv, corpus / "test.de"], capture_output=True, text=True, env=guarded)
    assert done.returncode == 0, done.stderr
    (log, texts), expected = json.loads(done.stdout), generate(teaching_data, taught, SEARCH)
    assert len(set(column(expected, "H", 1))) > 6
    assert [column(log, kind) for kind in "HP"] == [column(expected, kind) for kind in "HP"]
    assert texts == column(expected, "D")
    assert translate(tmp_path, corpus / "test.de", SEARCH)[0].splitlines() == texts


@pytest.mark.parametrize(
    "variant",
    [
        f"{TAGGER} --share-all-embeddings --activation-fn gelu --encoder-normalize-before"
        " --decoder-learned-pos --max-target-positions 99 --no-scale-embedding",
        f"{TAGGER} --decoder-output-dim 12 --decoder-normalize-before --no-decoder-final-norm"
        " --layernorm-embedding --quant-noise-pq 0.1 --quant-noise-pq-block-size 4",
        "--arch transformer_iwslt_de_en --cpu-bf16",
    ],
)
def test_any_variant_keeps_its_output(pipeline, variant, tmp_path):
    data, search = pipeline("wmt") / "data", f"{SEARCH} --post-process none"
    checkpoint = train(data, tmp_path, TRANSFORMER, variant, "--disable-validation")
    plain = export_plain(checkpoint, data, tmp_path / "model")
    found = generate(data, plain, search, "--task translation")
    assert column(found, "P") == column(generate(data, checkpoint, search), "P")


def test_it_can_be_trained_further_and_be_a_backbone(teaching_data, taught, tmp_path):
    plain = export_plain(taught, teaching_data, tmp_path / "model")
    expected = column(generate(teaching_data, taught, SEARCH), "D")
    sizes = "--encoder-embed-dim 32 --decoder-embed-dim 32 --lr 1e-9 --disable-validation"
    for name, flags in (("stock", "--task translation --finetune-from-model"), ("tagger", FROZEN)):
        last = train(teaching_data, tmp_path / name, TRANSFORMER, sizes, flags, plain)
        assert column(generate(teaching_data, last, SEARCH), "D") == expected


@pytest.mark.parametrize("kind", ["iwslt", "truecased", "wmt"])
def test_a_tokeniser_is_claimed_only_if_no_casing_follows_it(pipeline, kind, tmp_path):
    data = pipeline(kind) / "data"
    checkpoint = train(data, tmp_path, TRANSFORMER, "--disable-validation")
    cfg = torch.load(export_plain(checkpoint, data, tmp_path / "model"))["cfg"]
    assert (bool(cfg["tokenizer"]), cfg["bpe"]["_name"]) == (kind == "wmt", "subword_nmt")


def test_another_kind_of_model_is_refused(tree_data, tree_checkpoint, tmp_path):
    with pytest.raises(SystemExit, match=r"--plain needs a syntax_transformer .* seq2drnn_sync"):
        export_plain(tree_checkpoint, tree_data, tmp_path / "model")
    assert not (tmp_path / "model").exists()
