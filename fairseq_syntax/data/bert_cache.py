"""A frozen BERT's states on disk, so that it runs once and not in every epoch."""

import hashlib
import logging
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from fairseq import utils
from filelock import FileLock
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence
from tqdm import tqdm

from fairseq_syntax.data.bert_tokenizer import BertSpec
from fairseq_syntax.data.datasets import Layer
from fairseq_syntax.data.wordpieces import Windows, make_windows
from fairseq_syntax.errors import InputError
from fairseq_syntax.writing import whole_file, writing

logger = logging.getLogger(__name__)

_BATCH_PIECES = 4_000
_TOLERANCE = 0.03  # Relative, and wide enough for half precision on another device.


class BertCache:
    """One row for each piece of a split.

    The file is named after the weights and the pieces, so no other BERT or data can meet it, and it
    gets that name only when it is complete. Its first sentence is computed again as a check.
    """

    def __init__(self, folder: Path, bert: nn.Module, pieces: Layer, spec: BertSpec) -> None:
        sizes = np.asarray(pieces.sizes, dtype=np.int64)
        self._starts = np.concatenate([[0], np.cumsum(sizes)])
        self.path = folder / f"{_identity(bert, pieces, spec)}.npy"

        def encode(rows: list[int]) -> Tensor:
            return _encode(bert, make_windows([pieces[i] for i in rows], spec))

        lock = self.path.with_suffix(".lock")
        if not self.path.exists():
            folder.mkdir(parents=True, exist_ok=True)
            with writing(self.path), FileLock(lock):  # Workers that share a disk fill it once.
                if not self.path.exists():
                    logger.info("caching BERT's states in %s", self.path)
                    self._fill(bert, encode, sizes)
        with suppress(OSError):  # A finished cache needs no lock, and may be read-only.
            lock.unlink()
        if len(sizes):
            self._check(encode([0]))

    def __call__(self, indices: list[int]) -> Tensor:
        """The states [B, P, C] of these sentences, padded on the right."""
        spans = (self._states[self._starts[i] : self._starts[i + 1]] for i in indices)
        return pad_sequence([torch.from_numpy(span) for span in spans], batch_first=True)

    def __getstate__(self) -> dict[str, object]:
        return {"_starts": self._starts, "path": self.path}

    @cached_property
    def _states(self) -> np.ndarray:
        return np.load(self.path, mmap_mode="c")

    def _check(self, first: Tensor) -> None:
        """`first` is the first sentence's states [1, P, C], just computed."""
        with suppress(ValueError, EOFError):  # From numpy, for a file that is cut short.
            if torch.dist(self([0]).float(), first) <= _TOLERANCE * first.norm():
                return
        raise InputError(
            f"{self.path} is damaged, or was made by a BERT with another config; "
            "remove it, or choose another --bert-cache"
        )

    def _fill(
        self, bert: nn.Module, encode: Callable[[list[int]], Tensor], sizes: np.ndarray
    ) -> None:
        is_half = next(bert.parameters()).dtype == torch.float16
        dtype = np.dtype(np.float16 if is_half else np.float32)
        width = encode([0]).size(2)
        shape = int(self._starts[-1]), width
        header = {"descr": dtype.str, "fortran_order": False, "shape": shape}
        order, done = np.argsort(-sizes, kind="stable"), 0
        progress = tqdm(desc="caching BERT", total=len(order), unit=" lines", disable=None)
        with whole_file(self.path) as file, progress:
            np.lib.format.write_array_header_1_0(file, header)
            origin, row_bytes = file.tell(), dtype.itemsize * width
            while done < len(order):
                rows = order[done : done + max(_BATCH_PIECES // sizes[order[done]], 1)].tolist()
                for row, states in zip(rows, encode(rows).numpy().astype(dtype)):
                    file.seek(origin + int(self._starts[row]) * row_bytes)
                    file.write(states[: sizes[row]].tobytes())
                done += len(rows)
                progress.update(len(rows))


@torch.no_grad()
def _encode(bert: nn.Module, windows: Windows) -> Tensor:
    """The states [B, P, C], as float32 on the CPU."""
    device = next(bert.parameters()).device
    return bert(utils.apply_to_sample(lambda tensor: tensor.to(device), windows)).float().cpu()


def _identity(bert: nn.Module, pieces: Layer, spec: BertSpec) -> str:
    digest = hashlib.sha256(str(spec.window).encode())
    for weight in bert.parameters():
        digest.update(weight.detach().cpu().contiguous().view(torch.uint8).numpy().data)
    for index in range(len(pieces)):
        digest.update(pieces[index].numpy())
    return digest.hexdigest()[:32]
