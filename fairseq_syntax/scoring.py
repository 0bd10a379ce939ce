"""RIBES as a choice of fairseq's --scoring."""

from dataclasses import dataclass, field
from typing import Optional

from fairseq.dataclass import FairseqDataclass
from fairseq.scoring import BaseScorer, register_scorer

from fairseq_syntax.metrics.scorer import Scorer, Scores


@dataclass
class RibesConfig(FairseqDataclass):
    ribes_tokenizer: Optional[str] = field(
        default=None, metadata={"help": "a sacrebleu tokeniser; by default the script decides"}
    )


@register_scorer("ribes", dataclass=RibesConfig)
class RibesScorer(BaseScorer):
    def __init__(self, cfg: RibesConfig) -> None:
        super().__init__(cfg)
        self._score([""], [""])  # A tokeniser that cannot be had is refused before decoding.

    def score(self) -> float:
        return self._score(self.pred, self.ref).corpus

    def result_string(self) -> str:
        scores = self._score(self.pred, self.ref)
        return f"RIBES = {scores.corpus:.2f} ({scores.signature})"

    def _score(self, hypotheses: list[str], references: list[str]) -> Scores:
        return Scorer([references], tokenizer=self.cfg.ribes_tokenizer).score("ribes", hypotheses)
