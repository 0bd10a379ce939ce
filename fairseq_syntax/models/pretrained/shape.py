"""Gives a model's flags the shape of a Transformer that has been trained already."""

from argparse import Namespace
from typing import Any

from fairseq.models import ARCH_MODEL_NAME_REGISTRY
from fairseq.models.transformer import TransformerConfig, base_architecture

from fairseq_syntax.errors import InputError

_OF_A_SIDE = (
    *("embed_dim", "ffn_embed_dim", "layers", "attention_heads"),
    *("normalize_before", "learned_pos"),
)
# The flags that decide a Transformer's weights, or what it computes with them once it is trained.
SHAPE = (
    *(f"{side}_{name}" for side in ("encoder", "decoder") for name in _OF_A_SIDE),
    *("decoder_input_dim", "decoder_output_dim", "no_decoder_final_norm", "activation_fn"),
    *("share_decoder_input_output_embed", "share_all_embeddings", "layernorm_embedding"),
    *("no_token_positional_embeddings", "no_scale_embedding"),
    *("max_source_positions", "max_target_positions", "no_cross_attention", "cross_self_attention"),
    *("adaptive_input", "adaptive_softmax_cutoff", "adaptive_softmax_factor"),
    *("tie_adaptive_weights", "tie_adaptive_proj"),
    *("base_layers", "base_sublayers", "base_shuffle"),
)


def model_flags(state: dict[str, Any]) -> dict[str, Any]:
    """A checkpoint holds them in a Namespace or in a config, by the kind of model."""
    saved = state["cfg"]["model"]
    return vars(saved) if isinstance(saved, Namespace) else saved


def take_shape(args: Any, state: dict[str, Any], path: str, *kinds: str) -> None:
    """Copy the shape of a checkpoint's model, which must be of one of these kinds, into `args`."""
    flags = Namespace(**model_flags(state))
    arch = getattr(flags, "_name", None) or flags.arch
    # An unknown name may be a preset of the user's own. Its weights will show whether it fits.
    if ARCH_MODEL_NAME_REGISTRY.get(arch, kinds[0]) not in kinds:
        raise InputError(
            f"{path} is not a {kinds[0]}: it was trained with --arch {arch}. A new run needs its "
            "own --save-dir, and takes a stock Transformer as --init-from-transformer"
        )
    base_architecture(flags)
    config = TransformerConfig.from_namespace(flags)
    for name in SHAPE:
        setattr(args, name, getattr(config, name))
    args.activation_fn = str(args.activation_fn)
    # The noise itself is for training, but it puts a layer after the embeddings.
    args.quant_noise_pq = config.quant_noise.pq
    args.quant_noise_pq_block_size = config.quant_noise.pq_block_size
