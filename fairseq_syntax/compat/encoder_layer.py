"""The Transformer encoder layer of 0.12.2, which calls a private torch kernel at inference."""

from itertools import product
from typing import Any

from fairseq.modules.transformer_layer import TransformerEncoderLayerBase as Layer

from fairseq_syntax.compat.repairs import Function, repair

if "_load_from_state_dict" in vars(Layer):  # That is where it copies its weights for the kernel.

    @repair(Layer, "__init__", "the Transformer avoids a private torch kernel")
    def avoid_kernel(build: Function, layer: Any, *args: Any, **kwargs: Any) -> None:
        """The kernel's signature has changed, so the layer takes the path that it trains on."""
        build(layer, *args, **kwargs)
        layer.can_use_fastpath = False

else:

    @repair(Layer, "upgrade_state_dict_named", "Transformers saved by fairseq 0.12.2 load")
    def drop_copies(upgrade: Function, layer: Any, weights: dict[str, Any], name: str) -> None:
        """0.12.2 saves the kernel's copies, which a fairseq without the kernel would refuse."""
        upgrade(layer, weights, name)
        for part, kind in product(("in_proj", "out_proj", "fc1", "fc2"), ("weight", "bias")):
            weights.pop(f"{name}.{part}_{kind}", None)
