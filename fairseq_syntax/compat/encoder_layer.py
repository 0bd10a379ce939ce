"""The Transformer encoder layer of 0.12.2, which calls a private torch kernel at inference."""

import functools
from typing import Any

from fairseq.modules.transformer_layer import TransformerEncoderLayerBase as Layer

# The layer that has the kernel copies its weights for it as it loads.
HAS_PRIVATE_KERNEL = "_load_from_state_dict" in vars(Layer)
_COPIES = [
    f"{part}_{kind}"
    for part in ("in_proj", "out_proj", "fc1", "fc2")
    for kind in ("weight", "bias")
]


def avoid_kernel() -> None:
    """The kernel's signature has changed, so the layer takes the path that it trains on."""
    build = Layer.__init__

    @functools.wraps(build)
    def build_without_kernel(layer: Any, *args: Any, **kwargs: Any) -> None:
        build(layer, *args, **kwargs)
        layer.can_use_fastpath = False

    Layer.__init__ = build_without_kernel


def drop_kernel_weights() -> None:
    """0.12.2 saves the kernel's copies, which a fairseq without the kernel would refuse."""
    upgrade = Layer.upgrade_state_dict_named

    @functools.wraps(upgrade)
    def upgrade_without_copies(layer: Any, state_dict: dict[str, Any], name: str) -> None:
        upgrade(layer, state_dict, name)
        for copy in _COPIES:
            state_dict.pop(f"{name}.{copy}", None)

    Layer.upgrade_state_dict_named = upgrade_without_copies
