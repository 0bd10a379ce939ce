"""The workarounds for fairseq-interactive, which keeps only the tokens and lengths of a batch."""

import copy
from collections.abc import Callable, Sequence
from typing import Any

import torch
from fairseq import utils
from fairseq.data import FairseqDataset
from torch import Tensor, nn

from fairseq_syntax.errors import InputError
from fairseq_syntax.generation.results import Hypothesis
from fairseq_syntax.io.lines import check_unicode, compose, split_words, too_long
from fairseq_syntax.tasks.base import Sample, SyntaxTask
from fairseq_syntax.tasks.checks import refuse_files_by_sentence
from fairseq_syntax.tasks.decoding import status
from fairseq_syntax.tasks.decoding.overlong import ENDLESS
from fairseq_syntax.text.subwords import has_bpe_marks


class InteractiveTask(SyntaxTask):
    """The command decodes each batch as soon as it is collated, so the latest one is kept here."""

    _ids = range(0)  # Those under which it prints the lines that it has just read.
    _latest: Sample | None = None
    _is_cut: bool | None = None  # Whether the input is in pieces, once a line has shown it.

    def load_dataset(self, *args: Any, **kwargs: Any) -> None:
        if self.cfg.print_trees:
            raise InputError("--print-trees is for fairseq-interactive; see --tree-output")
        super().load_dataset(*args, **kwargs)

    def build_generator(self, models: Sequence[nn.Module], args: Any, **kwargs: Any) -> Any:
        """The command looks up each term with the dictionary's `encode_line`."""
        if self.metadata and getattr(args, "constraints", None):
            self.tgt_dict = copy.copy(self.vocabularies.target.dictionary)
            self.tgt_dict.encode_line = self._encode_term
        return super().build_generator(models, args, **kwargs)

    def _encode_term(self, term: str, **_: Any) -> Tensor:
        """Like a source, it is raw text or pieces."""
        codec = self.vocabularies.target
        is_raw = codec.is_cut(term) is False
        pieces, text = (None, term) if is_raw else (codec.read_cut(term), codec.uncut(term))
        ids = (pieces or codec.line(compose(text)))[:-1]
        if codec.dictionary.unk() in ids:
            status.fail(f"the term {term!r}: the model's vocabulary cannot spell it")
        return torch.tensor(ids, dtype=torch.long)

    def get_interactive_tokens_and_lengths(
        self, lines: list[str], encode_fn: Callable[[str], str]
    ) -> tuple[list[Tensor], list[int]]:
        """Raw text is cut as the training data was. The text may also come in pieces."""
        refuse_files_by_sentence(self.cfg)
        self._ids = range(self._ids.stop, self._ids.stop + len(lines))
        if not self.metadata:
            return super().get_interactive_tokens_and_lengths(lines, encode_fn)
        texts, cut = zip(*(self._read(x, line, encode_fn) for x, line in zip(self._ids, lines)))
        fits = [not too_long(text) for text in texts]
        raw = [text if ok and not ids else "" for text, ok, ids in zip(texts, fits, cut)]
        tokens = self.raw_input.encode(raw)
        for place, ids in enumerate(cut):
            if ids and fits[place]:
                tokens[place] = torch.tensor(ids)
        return tokens, [len(ids) if ok else ENDLESS for ids, ok in zip(tokens, fits)]

    def _read(
        self, index: int, line: str, encode_fn: Callable[[str], str]
    ) -> tuple[str, list[int] | None]:
        """A line's raw text, and its ids if they are to be taken as they are."""
        codec = self.vocabularies.source
        try:
            check_unicode(line)
            line = encode_fn(line.removeprefix("\ufeff"))
            if self._is_cut is None and not too_long(line):
                self._is_cut = codec.is_cut(line)
            elif self._is_cut is False and has_bpe_marks(line) and codec.is_cut(line):
                raise InputError("it is in pieces, but the lines before it were raw text")
        except InputError as error:
            raise InputError.at("the input", index + 1, error) from None
        if self._is_cut is False:
            return line, None
        return codec.uncut(line), None if self.raw_input.needs_graphs else codec.read_cut(line)

    def get_batch_iterator(self, dataset: FairseqDataset, *args: Any, **kwargs: Any) -> Any:
        def collate(samples: list[Sample]) -> Sample:
            self._latest = latest = batches.dataset.collater(samples)
            return latest

        batches = super().get_batch_iterator(dataset, *args, **kwargs)
        if self._ids:
            batches.collate_fn = collate
        return batches

    def inference_step(
        self, generator: Any, models: Sequence[nn.Module], sample: Sample, *args: Any, **kw: Any
    ) -> list[list[Hypothesis]]:
        """With the whole batch, under the ids that are printed. A parser prints its trees."""
        if "id" in sample or not self._latest:
            return super().inference_step(generator, models, sample, *args, **kw)
        ids, device = self._latest["id"] + self._ids.start, sample["net_input"]["src_tokens"].device
        sample = utils.apply_to_sample(lambda x: x.to(device), self._latest | {"id": ids})
        results = super().inference_step(generator, models, sample, *args, **kw)
        if self.is_parsing:
            for hypothesis in (h for found in results for h in found):
                tree = str(hypothesis["tree"])
                hypothesis["tokens"] = self.tgt_dict.encode_line(tree, split_words).long()
        if self.cfg.print_trees:
            return [[_PrintsTree(h, i) for h in found] for i, found in zip(ids.tolist(), results)]
        return results


class _PrintsTree(dict[str, Any]):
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
