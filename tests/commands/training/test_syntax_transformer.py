"""Training a tagger on a Transformer."""

import json

import pytest
import torch
from fairseq.checkpoint_utils import torch_persistent_save
from support.commands import (
    FROZEN,
    TAGGER,
    TRANSFORMER,
    build,
    column,
    generate,
    run,
    train,
    weights,
)

from fairseq_syntax import InputError
from fairseq_syntax.compat.checkpoints.loading import read_checkpoint

TINY = TRANSFORMER.removeprefix("--arch transformer")
SEARCH = "--post-process none --max-len-b 6 --beam 2"


@pytest.fixture
def data(pipeline):
    return pipeline("iwslt") / "data"


def moved(before, after):
    """The top-level parts whose weights differ."""
    return {name.split(".")[0] for name in before if not torch.equal(before[name], after[name])}


def validation(caplog):
    logs = [r.getMessage() for r in caplog.records if r.name == "valid"]
    return {key.removeprefix("valid_"): float(x) for key, x in json.loads(logs[-1]).items()}


@pytest.mark.parametrize(
    "variant",
    [
        "--arch transformer_iwslt_de_en --share-all-embeddings --activation-fn gelu",
        "--arch transformer_wmt_en_de_big_t2t --no-scale-embedding --layernorm-embedding",
        "--encoder-learned-pos --decoder-learned-pos --max-target-positions 99 --encoder-layers 2",
        "--no-token-positional-embeddings --decoder-output-dim 12 --decoder-normalize-before"
        " --no-decoder-final-norm --encoder-embed-dim 16",
        "--adaptive-softmax-cutoff 20,40 --adaptive-softmax-factor 2 --criterion adaptive_loss"
        " --ddp-backend legacy_ddp",
        "--cross-self-attention --no-cross-attention",
        "--quant-noise-pq 0.1 --quant-noise-pq-block-size 4 --decoder-layerdrop 0.2",
    ],
)
def test_any_variant_of_the_transformer_is_a_backbone(pipeline, variant, tmp_path):
    data = pipeline("wmt") / "data"
    backbone = train(data, tmp_path / "backbone", TRANSFORMER, variant, "--task translation")
    tagger = train(data, tmp_path / "tagger", FROZEN, backbone, "--max-update 1")
    stock, ours = generate(data, backbone, SEARCH), generate(data, tagger, SEARCH)
    assert [column(ours, kind) for kind in "HP"] == [column(stock, kind) for kind in "HP"]


def test_a_backbone_from_an_old_fairseq_keeps_its_output(data, backbone, tmp_path):
    """Released models have their settings as `args`, and one matrix for each attention's input."""
    state = read_checkpoint(backbone)
    state["args"], model = state.pop("cfg")["model"], state["model"]
    for name in [name for name in model if ".q_proj." in name]:
        parts = [model.pop(name.replace("q_proj", f"{part}_proj")) for part in "qkv"]
        model[name.replace("q_proj.", "in_proj_")] = torch.cat(parts)
    for flag in ("no_scale_embedding", "layernorm_embedding", "quant_noise_pq"):
        delattr(state["args"], flag)
    torch_persistent_save(state, str(tmp_path / "old.pt"))
    tagger = train(data, tmp_path, FROZEN, tmp_path / "old.pt", "--max-update 1")
    assert column(generate(data, tagger, SEARCH), "P") == column(
        generate(data, backbone, SEARCH), "P"
    )
    flags = "--arch seq2drnn_transformer --init-from-transformer", tmp_path / "old.pt"
    name = "layers.0.encoder_attn.k_proj.weight"
    copied = build(data, *flags)[1].get_parameter(f"decoder.words.{name}")
    assert torch.equal(copied, weights(backbone)[f"decoder.{name}"])


def test_the_cache_changes_nothing(data, backbone, tmp_path):
    flags = FROZEN, backbone, "--optimizer sgd --lr 0.05 --max-epoch 2"
    plain = train(data, tmp_path / "plain", *flags)
    cached = train(data, tmp_path / "cached", *flags, "--transformer-cache", tmp_path / "cache")
    assert len([*(tmp_path / "cache").iterdir()]) == 2
    torch.testing.assert_close(weights(cached), weights(plain), atol=1e-4, rtol=0)


def test_validations_f1_is_evalbs(data, raw, tagger, tmp_path, caplog):
    last, trees = tagger / "tagger/checkpoint_last.pt", tmp_path / "trees"
    with caplog.at_level("INFO"):
        flags = "--tagger-hidden-size 64 --max-update 1 --lr 1e-12 --log-format json"
        train(data, tmp_path, TAGGER, flags, "--freeze-transformer --finetune-from-model", last)
    generate(data, last, "--gen-subset valid --score-reference --tree-output", trees)
    evalb = "evalb --json --gold-tags --lowercase", raw / "valid.en.tree", trees
    scores, logged = json.loads(run("fairseq-syntax", *evalb)), validation(caplog)
    assert logged["f1"] == pytest.approx(scores["f1"], abs=0.01) and "ppl" not in logged
    assert logged["f1"] > 65 and logged["cut_accuracy"] == 100


def test_unfrozen_both_learn_from_a_checkpoint(data, backbone, tagger, tmp_path, caplog):
    flags = TAGGER, "--max-update 2 --log-format json --report-accuracy"
    with caplog.at_level("INFO"):
        warm = train(data, tmp_path / "warm", *flags, "--init-from-transformer", backbone)
    assert moved(weights(backbone), weights(warm)) == {"encoder", "decoder"}
    assert {"ppl", "accuracy", "f1", "syntax_loss"} < validation(caplog).keys()
    frozen = tagger / "tagger/checkpoint_last.pt"
    flags += "--tagger-hidden-size 64 --finetune-from-model", frozen
    tuned = train(data, tmp_path / "tuned", *flags)
    assert moved(weights(frozen), weights(tuned)) == {"encoder", "decoder", "cutter", "tagger"}


def test_with_no_weight_on_syntax_it_trains_as_the_stock_model_does(data, tmp_path):
    flags = TINY, "--max-update 3 --label-smoothing 0.1"
    criterion = "--arch transformer --criterion label_smoothed_cross_entropy"
    stock = weights(train(data, tmp_path / "stock", criterion, *flags))
    ours = weights(train(data, tmp_path / "ours", TAGGER, *flags, "--syntax-weight 0"))
    for name in (name for name in stock if name.endswith(".weight")):
        torch.testing.assert_close(ours[name], stock[name])


def test_half_precision_does_not_round_a_frozen_backbone(data, backbone, tmp_path):
    flags = "--fp16 --fp16-no-flatten-grads --fp16-init-scale 1 --max-update 2"
    tagger = train(data, tmp_path, FROZEN, backbone, flags)
    assert not moved(weights(backbone), weights(tagger))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (f"{TAGGER} --freeze-transformer", "needs --init-from-transformer"),
        (f"{TAGGER} --transformer-cache x", "needs syntax_transformer, and --freeze-transformer"),
        (f"{TAGGER} --left-pad-target", "does not take --left-pad-target"),
        (f"{TAGGER} --tagger-hidden-size 7", "must be even"),
        (f"{TAGGER} --task translation", "needs --task syntax_translation"),
        ("--arch syntax_transformer", "needs --criterion syntax_cross_entropy"),
        ("--arch transformer --criterion syntax_cross_entropy", "needs a tree model"),
        (f"{FROZEN} missing.pt", "there is no file missing.pt. It takes .* fairseq Transformer"),
    ],
)
def test_mistaken_flags(data, flags, message, tmp_path):
    with pytest.raises(InputError, match=message):
        train(data, tmp_path, TINY, flags)


def test_another_kind_of_checkpoint_is_refused(data, backbone, tree_checkpoint, tmp_path):
    for flags in (FROZEN, "--arch seq2drnn_transformer --init-from-transformer"):
        with pytest.raises(InputError, match=r"is not a transformer: .* seq2drnn_sync_small"):
            build(data, flags, tree_checkpoint)
    with pytest.raises(InputError, match="--init-from-transformer"):
        train(data, tmp_path, TAGGER, "--finetune-from-model", backbone)
