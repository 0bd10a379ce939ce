"""What decoding needs to know about the training data. It is saved with every checkpoint."""

from dataclasses import dataclass

import numpy as np
from fairseq.data import data_utils, indexed_dataset

from fairseq_syntax.data.annotations.tree_vocabulary import TreeVocabulary
from fairseq_syntax.data.folder import DataFolder
from fairseq_syntax.text.word_joins import find_clitics

_PERCENTILE, _FAR = 99, 1.5
_ASSUMED = 80  # Tokens, where the training data's length is not known. News is about so long.
_SAMPLE = 20_000  # Trees.


@dataclass(frozen=True)
class TrainingProfile:
    """A checkpoint of release 0.1 has none of it.

    Attributes:
        length: the tokens that few training sources exceed.
        clitics: for a tree decoder; see text/word_joins.py.
    """

    length: int | None = None
    clitics: list[str] | None = None

    def warning(self, tokens: int) -> str | None:
        """What to say of a source of this length. A model drops parts of one that is unusual."""
        if tokens <= _FAR * (self.length or _ASSUMED):
            return None
        usual = f"the training data's (99% have {self.length} or fewer)" if self.length else "usual"
        return f"it has {tokens:,} tokens, which is far longer than {usual}, so parts may be lost"


def measure_length(folder: DataFolder, split: str) -> int | None:
    prefix = folder.find_text(split, folder.source)
    if not prefix or indexed_dataset.infer_dataset_impl(str(prefix)) != "mmap":
        return None
    index = indexed_dataset.MMapIndexedDataset.Index(f"{prefix}.idx")
    return int(np.percentile(index.sizes, _PERCENTILE)) if len(index) else None


def measure_clitics(folder: DataFolder, split: str, trees: TreeVocabulary) -> list[str]:
    stored = data_utils.load_indexed_dataset(str(folder.trees(split))) or []
    sample = range(0, len(stored), len(stored) // _SAMPLE + 1)
    return find_clitics(trees.spaced_words(stored[index]) for index in sample)
