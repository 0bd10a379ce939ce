"""The characters of a batch of pieces, at which a tagger cuts the text into a treebank's words."""

from collections.abc import Sequence
from itertools import chain
from typing import TypedDict

import numpy as np
import torch
from torch import Tensor

from fairseq_syntax.data.annotations.annotation import padding_of

BUCKETS = 4096  # Code points share this many ids. Id 0 is padding.
PADDING, INSIDE, AFTER_PIECE, AFTER_SPACE, IN_UNKNOWN = KINDS = range(5)


class Characters(TypedDict):
    """Each is [B, N], for every character but spaces, with 0 as padding on the right."""

    ids: Tensor
    kinds: Tensor  # What lies between it and the character before.
    pieces: Tensor  # The place of its piece in the sentence.


def collate_characters(sentences: Sequence[Sequence[str]]) -> Characters:
    """From the spaced spellings of each sentence's pieces."""
    spellings = [*chain(*sentences)]
    counts = np.array([*map(len, sentences)])
    sizes = np.array([*map(len, spellings)], dtype=np.int64)
    codes = np.frombuffer("".join(spellings).encode("utf-32-le"), dtype="<u4").astype(np.int64)
    piece = np.arange(len(spellings)).repeat(sizes)
    sentence = np.arange(len(sentences)).repeat(counts)[piece]

    is_space = codes == ord(" ")
    is_unknown = np.array([spelling.endswith("<unk>") for spelling in spellings], dtype=bool)
    kinds = np.where(is_unknown[piece], IN_UNKNOWN, INSIDE)
    kinds[np.diff(piece, prepend=-1) > 0] = AFTER_PIECE
    kinds[np.roll(is_space, 1) | (np.diff(sentence, prepend=-1) > 0)] = AFTER_SPACE

    lengths = np.bincount(sentence[~is_space], minlength=len(sentences))
    is_character = ~padding_of(torch.as_tensor(lengths))

    def padded(values: np.ndarray) -> Tensor:
        zeros = torch.zeros_like(is_character, dtype=torch.long)
        return zeros.masked_scatter(is_character, torch.as_tensor(values[~is_space]))

    return Characters(
        ids=padded(codes % (BUCKETS - 1) + 1),
        kinds=padded(kinds),
        pieces=padded(piece - (counts.cumsum() - counts)[sentence]),
    )
