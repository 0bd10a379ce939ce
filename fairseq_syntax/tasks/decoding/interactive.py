"""The adapter for fairseq-interactive, which keeps only the tokens and lengths of a batch."""

import copy
import logging
from collections.abc import Callable, Sized
from typing import Any

import torch
from fairseq import utils
from fairseq.data import Dictionary
from fairseq.data.iterators import EpochBatchIterator
from torch import Tensor

from fairseq_syntax.data.codecs.codec import TextCodec
from fairseq_syntax.errors import InputError
from fairseq_syntax.io.lines import check_unicode, compose, too_long
from fairseq_syntax.tasks.decoding.overlong import ENDLESS
from fairseq_syntax.tasks.decoding.raw_input import RawInput
from fairseq_syntax.text.subwords import has_bpe_marks

logger = logging.getLogger(__name__)


class PrintsTree(dict[str, Any]):
    """A hypothesis that puts a TREE- line after its D- line.

    fairseq-interactive has no hook for output, but reads the positional scores at just that point.
    """

    def __init__(self, hypothesis: dict[str, Any], sentence: int) -> None:
        super().__init__(hypothesis)
        self.sentence = sentence

    def __getitem__(self, key: str) -> Any:
        if key == "positional_scores":
            print(f"TREE-{self.sentence}\t{self['tree']}")
        return super().__getitem__(key)


def _encode_term(codec: TextCodec, term: str) -> Tensor:
    """The ids of a term that a translation must hold. Like a source, it is raw text or pieces."""
    text, pieces = _read(codec, term, codec.is_cut(term))
    ids = (pieces or codec.line(compose(text)))[:-1]
    if codec.dictionary.unk() in ids:
        logger.warning("the model's vocabulary cannot spell the term %r", term)
    return torch.tensor(ids, dtype=torch.long)


def _read(codec: TextCodec, line: str, is_cut: bool | None) -> tuple[str, list[int] | None]:
    """Its raw text, and its ids if they are to be taken as they are."""
    return (line, None) if is_cut is False else (codec.uncut(line), codec.read_cut(line))


def reading_raw_terms(codec: TextCodec) -> Dictionary:
    """The dictionary, but for the method with which fairseq-interactive looks up each term."""
    dictionary = copy.copy(codec.dictionary)
    dictionary.encode_line = lambda term, **_: _encode_term(codec, term)
    return dictionary


class Interactive:
    """It decodes each batch as soon as it is collated, so the rest is that of the latest batch.

    Attributes:
        ids: those under which it prints the lines that it has just read.
    """

    def __init__(self) -> None:
        self.ids = range(0)
        self._latest: dict[str, Any] = {}
        self._is_cut: bool | None = None

    def count(self, lines: Sized) -> None:
        self.ids = range(self.ids.stop, self.ids.stop + len(lines))

    def encode(
        self, lines: list[str], encode_fn: Callable[[str], str], raw_input: RawInput
    ) -> tuple[list[Tensor], list[int]]:
        """Raw text is cut as the training data was. The text may also come in pieces.

        The first line for which it matters says which, for all the input.
        """
        codec, texts, cut = raw_input.vocabularies.source, [], []
        for index, line in zip(self.ids, lines):
            try:
                check_unicode(line)
                line = encode_fn(line.removeprefix("\ufeff"))
                if self._is_cut is None and not too_long(line):
                    self._is_cut = codec.is_cut(line)
                elif self._is_cut is False and has_bpe_marks(line) and codec.is_cut(line):
                    raise InputError("it is in pieces, but the lines before it were raw text")
            except InputError as error:
                raise InputError.at("the input", index + 1, error) from None
            text, ids = _read(codec, line, self._is_cut)
            texts.append(text)
            cut.append(None if raw_input.needs_graphs else ids)
        fits = [not too_long(text) for text in texts]
        tokens = raw_input.encode(
            [x if ok and not ids else "" for x, ok, ids in zip(texts, fits, cut)]
        )
        for place, ids in enumerate(cut):
            if ids and fits[place]:
                tokens[place] = torch.tensor(ids)
        return tokens, [len(ids) if ok else ENDLESS for ids, ok in zip(tokens, fits)]

    def watch(self, batches: EpochBatchIterator) -> EpochBatchIterator:
        def collate(samples: list[dict[str, Any]]) -> dict[str, Any]:
            self._latest = batches.dataset.collater(samples)
            return self._latest

        batches.collate_fn = collate
        return batches

    def restore(self, sample: dict[str, Any]) -> dict[str, Any]:
        """The whole batch, if `sample` is what was kept of it, with the ids that are printed."""
        if "id" in sample or not self._latest:
            return sample
        tokens = sample["net_input"]["src_tokens"]
        if not torch.equal(tokens.cpu(), self._latest["net_input"]["src_tokens"]):
            return sample
        whole = sample | self._latest | {"id": self._latest["id"] + self.ids.start}
        return utils.apply_to_sample(lambda tensor: tensor.to(tokens.device), whole)
