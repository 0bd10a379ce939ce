"""Translates raw text or parses, given a task and its models."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any, overload

import numpy as np
from fairseq.data import FairseqDataset
from torch import Tensor, nn

from fairseq_syntax.errors import InputError
from fairseq_syntax.generation.steering.steering import Steering
from fairseq_syntax.hub.decoding import EMPTY_SOURCE, Decoding, Sentence
from fairseq_syntax.hub.job import Job
from fairseq_syntax.hub.links.aligner import Aligner
from fairseq_syntax.hub.markup.placeholders import rank_stand_ins
from fairseq_syntax.hub.requests import Source, list_sources, list_terms, positive, take_steering
from fairseq_syntax.hub.translation import Translation
from fairseq_syntax.tasks.base import Sample, SyntaxTask

logger = logging.getLogger(__name__)


class Translator(nn.Module):
    """One model or an ensemble, from text to text. Move it as any module: `.cuda()`, `.half()`."""

    def __init__(self, task: SyntaxTask, models: Sequence[nn.Module]) -> None:
        super().__init__()
        self.task = task
        self.models = nn.ModuleList(models)
        self._aligners: dict[str | Path, Aligner] = {}
        self.eval()

    @overload
    def translate(self, sentences: Source, **options: Any) -> Translation: ...

    @overload
    def translate(self, sentences: Iterable[Source], **options: Any) -> list[Translation]: ...

    def translate(
        self, sentences: Source | Iterable[Source], **options: Any
    ) -> Translation | list[Translation]:
        """The best translation of each text, in order. An empty one stays empty.

        A text that cannot be translated is refused if it comes alone. In a list, it gets an empty
        translation with a `problem`.

        Args:
            sentences: raw text, which is parsed if the model needs it, or ready parses.
            options: fairseq's generation flags, such as `beam=5` or `max_len_b=50`. A tree model
                also takes ours, such as `tree_beam=8`, and `template`, `like`, `prefix` or
                `translation`, as one text for all the sentences or a list with one for each.
                The first two go with a prefix, and are cut below `template_depth`.
                `print_alignment=True` gives word alignments. `split_sentences=False` gives the
                model each text whole, rather than sentence by sentence. `constraints` lists
                terms that must be in the output. `max_tokens` and `batch_size` limit a batch.
                `markup` is "auto", "xml" or "off". `aligner` names a multilingual BERT, which
                links words in place of the attention. Any model takes a `translation`.
        """
        bests = [best for best, *_ in self._lists(sentences, 0, options)]
        return bests[0] if isinstance(sentences, Source) else bests

    def nbest(
        self, sentences: Source | Iterable[Source], n: int, **options: Any
    ) -> list[Translation] | list[list[Translation]]:
        """As `translate`, but up to `n` different translations of each sentence, best first."""
        lists = self._lists(sentences, positive("n", n), options)
        return lists[0] if isinstance(sentences, Source) else lists

    def parse(self, sentences: str | Sequence[str], **options: Any) -> Any:
        """A parser's Tree or Graph for a sentence, or for each of a list.

        The words are what lies between spaces.
        """
        if not self.task.is_parsing:
            raise InputError("this model translates; parse needs --task constituency_parsing")
        parses = [best.graph or best.tree for best, *_ in self._lists(sentences, 0, options)]
        return parses[0] if isinstance(sentences, str) else parses

    def search(
        self, sentences: Sequence[Source], steering: Sequence[Steering], n: int = 0, **options: Any
    ) -> list[list[Translation]]:
        """Each sentence's best translation, or its `n` best different ones.

        It is for the caller to report each `problem` and `warning`.

        Args:
            steering: what `requests.steer` made for each sentence, or empty.
        """
        splits = options.pop("split_sentences", None) in (None, True) and not self.task.is_parsing
        markup, aligner = options.pop("markup", None) or "auto", options.pop("aligner", None)
        if markup not in ("auto", "xml", "off"):
            raise InputError(f"markup must be 'auto', 'xml' or 'off', not {markup!r}")
        terms = list_terms(options.get("constraints") or (), len(sentences))
        decoding = Decoding(self.task, [*self.models], options, n, self._aligner(aligner))
        asked = map(Sentence, sentences, steering or [Steering()] * len(sentences), terms)
        jobs = [
            Job(
                sentence,
                decoding,
                "off" if self.task.is_parsing else markup,
                splits,
                self._stand_ins,
            )
            for sentence in asked
        ]
        found = iter(decoding.translate([part for job in jobs for part in job.parts], splits))
        return [job.finish([*islice(found, len(job.parts))]) for job in jobs]

    def translate_encoded(self, tokens: Sequence[Tensor], **options: Any) -> list[Translation]:
        """`translate`, for sentences as `task.raw_input.encode` gives them."""
        sentences = [Sentence(self.task.vocabularies.source.text(ids.tolist())) for ids in tokens]
        lists = Decoding(self.task, [*self.models], options).search(sentences, tokens)
        return [best for best, *_ in _warn_of_problems(lists)]

    def batches(self, dataset: FairseqDataset, indices: np.ndarray) -> Iterator[Sample]:
        """These sentences of a dataset for inference, on the models' device."""
        return Decoding(self.task, [*self.models], {}).batches(dataset, indices)

    @cached_property
    def _stand_ins(self) -> list[str]:
        return [] if self.task.is_parsing else rank_stand_ins(self.task.vocabularies)

    def _aligner(self, name: object) -> Aligner | None:
        if name is None:
            return None
        if not isinstance(name, str | Path):
            raise InputError(f"aligner must be a BERT's name or folder, not {name!r:.40}")
        if name not in self._aligners:
            self._aligners[name] = Aligner(str(name))
        return self._aligners[name]

    def _lists(
        self, sentences: Source | Iterable[Source], n: int, options: dict[str, Any]
    ) -> list[list[Translation]]:
        listed = list_sources(sentences)
        lists = self.search(listed, take_steering(self.task, len(listed), options), n, **options)
        problem = lists[0][0].problem if isinstance(sentences, Source) else None
        if problem and problem != EMPTY_SOURCE:
            raise InputError(problem)
        return _warn_of_problems(lists)


def _warn_of_problems(lists: list[list[Translation]]) -> list[list[Translation]]:
    for index, (best, *_) in enumerate(lists):
        if best.problem:
            logger.warning("sentences[%d] gets an empty output: %s", index, best.problem)
        if best.warning:
            logger.warning("sentences[%d]: %s", index, best.warning)
    return lists
