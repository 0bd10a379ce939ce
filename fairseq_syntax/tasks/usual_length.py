"""Notices a source that is far longer than the training data's, of which a model drops parts."""

import numpy as np
from fairseq.data import indexed_dataset

from fairseq_syntax.data.folder import DataFolder

_PERCENTILE, _FAR = 99, 1.5
_ASSUMED = 80  # Tokens, for a model that has no record of its training data. News is about so long.


def measure(folder: DataFolder) -> int | None:
    """The length in tokens that few training sources exceed, if the folder has them."""
    prefix = str(folder.text("train", folder.source))
    if indexed_dataset.infer_dataset_impl(prefix) != "mmap":
        return None
    index = indexed_dataset.MMapIndexedDataset.Index(f"{prefix}.idx")
    return int(np.percentile(index.sizes, _PERCENTILE)) if len(index) else None


def warning(tokens: int, usual: int | None) -> str | None:
    if tokens <= _FAR * (usual or _ASSUMED):
        return None
    others = f"the training data's (99% have {usual} or fewer)" if usual else "usual sentences"
    return (
        f"it has {tokens:,} tokens, and is far longer than {others}, so parts may be lost; if it "
        "holds several sentences, see fairseq-syntax translate --split-sentences"
    )
