"""Repairs that fairseq 0.12 needs on today's torch, each with its reason.

None changes what a model computes. The repair that must run before fairseq is imported is the
top-level module `fairseq_syntax_startup`.
"""

import functools
from typing import Any

from fairseq_syntax.errors import InputError

try:
    from fairseq.modules.transformer_layer import TransformerEncoderLayerBase

    from fairseq_syntax.compat.checkpoints import allow_checkpoint_types
except ModuleNotFoundError as error:
    if error.name != "fairseq":
        raise
    raise InputError("fairseq is missing: pip install --no-deps fairseq==0.12.2") from None


@functools.cache
def apply_repairs() -> None:
    """Apply every repair that the installed versions need, once."""
    allow_checkpoint_types()
    _avoid_private_encoder_kernel()


def _avoid_private_encoder_kernel() -> None:
    """At inference, 0.12.2's encoder layer calls a torch kernel whose signature has changed."""
    build = TransformerEncoderLayerBase.__init__

    @functools.wraps(build)
    def build_without_kernel(layer: Any, *args: Any, **kwargs: Any) -> None:
        build(layer, *args, **kwargs)
        layer.can_use_fastpath = False

    TransformerEncoderLayerBase.__init__ = build_without_kernel
