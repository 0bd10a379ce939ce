"""Tree decoders as fairseq's search sees them: words go in, and log-probabilities come out."""

from collections.abc import Sequence
from typing import Any

import torch
from fairseq import search
from fairseq.data import Dictionary
from fairseq.models import FairseqIncrementalDecoder
from fairseq.sequence_generator import SequenceGenerator
from fairseq.tasks import FairseqTask
from torch import Tensor, nn

from fairseq_syntax.generation.options import SearchOptions
from fairseq_syntax.generation.tree_search.partial_trees import PartialTrees

_LAST_RESORT = -80.0  # A log-probability that float32 can still turn into a probability.


class WordDecoder(FairseqIncrementalDecoder):
    """One model at work on one batch, so it is its own incremental state.

    Args:
        least_share: of a hypothesis's weight, for its trees to be kept; see `drop_spent`.
    """

    def __init__(self, words: Dictionary, trees: PartialTrees, least_share: float) -> None:
        super().__init__(words)
        self.trees, self._least_share = trees, least_share

    def forward(self, tokens: Tensor, **_: Any) -> tuple[Tensor]:
        """The log-probabilities [R, 1, words] after `tokens` [R, T], of which one column is new."""
        if tokens.size(1) == 1:
            self.trees.steps.read(tokens[:, 0])
        else:
            self.trees.advance(tokens[:, -1])
        self.trees.drop_spent(self._least_share)
        return (self.trees.predict().unsqueeze(1),)

    def reorder_incremental_state(self, incremental_state: Any, new_order: Tensor) -> None:
        self.trees.reorder(new_order)


class _Member(nn.Module):
    """What fairseq's search asks of a model."""

    def __init__(self, decoder: WordDecoder, renormalises: bool) -> None:
        super().__init__()
        self.decoder, self._renormalises = decoder, renormalises

    def get_normalized_probs(self, output: tuple[Tensor, None], **_: Any) -> Tensor:
        if not self._renormalises:
            return output[0]
        return output[0].log_softmax(dim=2).nan_to_num(nan=-torch.inf, neginf=-torch.inf)


class _Sampling(search.Sampling):
    """fairseq's cannot draw for a hypothesis that has no way to go on, so such a one ends."""

    def step(self, step: int, lprobs: Tensor, *args: Any) -> Any:
        lprobs[:, :, self.eos].masked_fill_(lprobs.amax(dim=2) < _LAST_RESORT, _LAST_RESORT)
        return super().step(step, lprobs, *args)


class WordBeam(SequenceGenerator):
    """fairseq's search, whose hypotheses also have `trees`: for each member, its best or none."""

    @classmethod
    def over(cls, decoders: Sequence[WordDecoder], options: SearchOptions, size: int) -> "WordBeam":
        """With the strategy that fairseq's flags ask for. The decoders keep to the lengths."""
        words = decoders[0].dictionary
        members = [_Member(d, options.sampling or options.temperature != 1) for d in decoders]
        longest = int(decoders[0].trees.limits.most.max())
        flags = options.but(
            beam=size, min_len=0, max_len_a=0, max_len_b=longest, match_source_len=False
        )
        beam = _Task(words).build_generator(members, flags, seq_gen_cls=cls)
        if options.sampling:
            top_k = min(options.sampling_topk, len(words))
            beam.search = _Sampling(words, top_k, options.sampling_topp)
        beam.search.stop_on_max_len = True  # A template may allow too few outputs to fill the beam.
        return beam

    def is_whole(self, hypothesis: dict[str, Any]) -> bool:
        """False for a sample that ended only because it had no way to go on."""
        is_sampled = isinstance(self.search, _Sampling)
        return not is_sampled or hypothesis["positional_scores"][-1] > _LAST_RESORT + 1

    def finalize_hypos(
        self,
        step: int,
        rows: Tensor,
        eos_scores: Tensor,
        tokens: Tensor,
        scores: Tensor,
        finalized: list[list[dict[str, Any]]],
        *args: Any,
    ) -> list[int]:
        counts = [*map(len, finalized)]
        done = super().finalize_hypos(step, rows, eos_scores, tokens, scores, finalized, *args)
        decoders = [member.decoder for member in self.model.models]
        bests = [d.trees.best(rows, 1) for d in decoders]
        for sentence, *trees in zip(decoders[0].trees.steps.sentence[rows].tolist(), *bests):
            for hypothesis in finalized[sentence][counts[sentence] :][:1]:
                hypothesis["trees"] = trees
            counts[sentence] += 1
        return done


class _Task(FairseqTask):
    """Only a task turns flags into a search strategy."""

    def __init__(self, words: Dictionary) -> None:
        super().__init__(None)
        self._words = words

    @property
    def target_dictionary(self) -> Dictionary:
        return self._words
