"""Keeps a model from being loaded beside vocabularies other than its own."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import nn

from fairseq_syntax.errors import InputError


def check_fingerprints(saved: Mapping[str, str], present: Mapping[str, str]) -> None:
    """Compare a checkpoint's fingerprints with the data folder's, both by file name."""
    for name, fingerprint in present.items():
        if saved.get(name, fingerprint) != fingerprint:
            raise InputError(
                f"{name} in the data folder is not the one that this checkpoint was trained with; "
                "use that data folder, or preprocess with its files as --srcdict and --tgtdict"
            )


class VocabularyCheck(nn.Module):
    """Holds the fingerprints among the weights, the only part that resumed training restores."""

    def __init__(self, fingerprints: Mapping[str, str]) -> None:
        super().__init__()
        self.fingerprints = dict(fingerprints)
        rows = [list(bytes.fromhex(fingerprint)) for fingerprint in fingerprints.values()]
        # fairseq's moving average of the weights passes over names that contain "version".
        self.register_buffer("version", torch.tensor(rows))

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *args: Any) -> None:
        rows = state[f"{prefix}version"].long().tolist() if f"{prefix}version" in state else []
        saved = {name: bytes(row).hex() for name, row in zip(self.fingerprints, rows)}
        check_fingerprints(saved, self.fingerprints)
        super()._load_from_state_dict(state, prefix, *args)
