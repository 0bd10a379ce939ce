"""A frozen network's states on disk, so that it runs once and not in every epoch."""

import hashlib
import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import torch
from fairseq import utils
from filelock import FileLock
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence
from tqdm import tqdm

from fairseq_syntax.data.annotations.wordpieces import Windows, make_windows
from fairseq_syntax.data.codecs.bert_tokenizer import BertSpec
from fairseq_syntax.data.datasets import IndexedDataset
from fairseq_syntax.errors import InputError
from fairseq_syntax.io.batches import batch_by_length
from fairseq_syntax.io.writing import whole_file, writing

logger = logging.getLogger(__name__)

_BATCH_PIECES = 2_000
_TOLERANCE = 0.03  # Relative, and wide enough for half precision on another device.


class StateCache:
    """One row for each piece of a split.

    The file is named after the weights and the inputs, so no other network or data can meet it, and
    it gets that name only when it is complete. Its first sentence is computed again as a check.

    Args:
        identity: buffers of all that the states depend on.
        sizes: [N], the number of each sentence's states. One with none is not computed.
        weight: any of the network's, for its device and precision.
        collate: the network's input for the sentences with given indices.
        network: from that input to the states [B, P, C].
    """

    name: str  # The network's, for messages.
    other_sizes: np.ndarray | int = 0  # [N], of a second input that is padded too.

    def __init__(
        self,
        folder: Path,
        identity: Iterable[Any],
        sizes: np.ndarray,
        weight: Tensor,
        collate: Callable[[list[int]], Any],
        network: Callable[[Any], Tensor],
    ) -> None:
        self._starts = np.concatenate([[0], np.cumsum(sizes, dtype=np.int64)])
        digest = hashlib.sha256()
        for part in identity:
            digest.update(part)
        self.path = folder / f"{digest.hexdigest()[:32]}.npy"

        @torch.no_grad()
        def encode(rows: list[int]) -> Tensor:
            inputs = utils.apply_to_sample(lambda tensor: tensor.to(weight.device), collate(rows))
            return network(inputs).float().cpu()

        lock, first = self.path.with_suffix(".lock"), sizes.nonzero()[0][:1].tolist()
        if first and not self.path.exists():
            folder.mkdir(parents=True, exist_ok=True)
            with writing(self.path), FileLock(lock):  # Workers that share a disk fill it once.
                if not self.path.exists():
                    logger.info("caching %s's states in %s", self.name, self.path)
                    dtype = np.dtype(np.float16 if weight.dtype == torch.float16 else np.float32)
                    self._fill(encode, dtype, encode(first).size(2))
        with suppress(OSError):  # A finished cache needs no lock, and may be read-only.
            lock.unlink()
        if first:
            self._check(first, encode(first))

    def __call__(self, indices: list[int]) -> Tensor:
        """The states [B, P, C] of these sentences, padded on the right."""
        spans = (self._states[self._starts[i] : self._starts[i + 1]] for i in indices)
        return pad_sequence([torch.from_numpy(span) for span in spans], batch_first=True)

    def __getstate__(self) -> dict[str, object]:
        return {"_starts": self._starts, "path": self.path}

    @cached_property
    def _states(self) -> np.ndarray:
        return np.load(self.path, mmap_mode="c")

    def _check(self, rows: list[int], computed: Tensor) -> None:
        with suppress(ValueError, EOFError):  # From numpy, for a file that is cut short.
            if torch.dist(self(rows).float(), computed) <= _TOLERANCE * computed.norm():
                return
        raise InputError(
            f"{self.path} is damaged, or was made by a {self.name} with another config; "
            f"remove it, or choose another --{self.name.lower()}-cache"
        )

    def _fill(self, encode: Callable[[list[int]], Tensor], dtype: np.dtype, width: int) -> None:
        sizes, shape = np.diff(self._starts), (int(self._starts[-1]), width)
        header = {"descr": dtype.str, "fortran_order": False, "shape": shape}
        widths = np.maximum(sizes, self.other_sizes) * (sizes > 0)
        order = np.lexsort((-sizes - self.other_sizes, -widths))[: np.count_nonzero(sizes)]
        progress = tqdm(desc=f"caching {self.name}", total=len(order), unit=" lines", disable=None)
        with whole_file(self.path) as file, progress:
            np.lib.format.write_array_header_1_0(file, header)
            origin, row_bytes = file.tell(), dtype.itemsize * width
            for rows in batch_by_length(order.tolist(), widths.item, _BATCH_PIECES):
                for row, states in zip(rows, encode(rows).numpy().astype(dtype)):
                    file.seek(origin + int(self._starts[row]) * row_bytes)
                    file.write(states[: sizes[row]].tobytes())
                progress.update(len(rows))


def buffers(weights: Iterable[Tensor]) -> Iterator[Any]:
    """The bytes of each."""
    return (weight.detach().cpu().contiguous().view(torch.uint8).numpy().data for weight in weights)


class BertCache(StateCache):
    name = "BERT"

    def __init__(
        self, folder: Path, bert: nn.Module, pieces: IndexedDataset, spec: BertSpec
    ) -> None:
        def collate(rows: list[int]) -> Windows:
            return make_windows([pieces[i] for i in rows], spec)

        ids = (pieces[index].numpy() for index in range(len(pieces)))
        identity = chain([str(spec.window).encode()], buffers(bert.parameters()), ids)
        weight = next(bert.parameters())
        super().__init__(folder, identity, np.asarray(pieces.sizes), weight, collate, bert)
