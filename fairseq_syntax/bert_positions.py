"""How long an input a BERT-like model can read."""

from typing import Any

# These count their positions from just after the id of padding.
_LIKE_ROBERTA = {
    *("camembert", "data2vec-text", "ibert", "longformer", "luke", "mpnet", "roberta"),
    *("roberta-prelayernorm", "xlm-roberta", "xlm-roberta-xl", "xmod"),
}
_USUAL = 512  # For a model whose positions are relative.


def usable_positions(config: Any) -> int:
    """The most pieces, special ones included, by the model's `transformers` config."""
    positions = getattr(config, "max_position_embeddings", _USUAL)
    return positions - (config.pad_token_id + 1 if config.model_type in _LIKE_ROBERTA else 0)
