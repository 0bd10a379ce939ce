"""The place that `map_in_order` had in release 0.1."""

from fairseq_syntax.workers import map_in_order

__all__ = ["map_in_order"]
