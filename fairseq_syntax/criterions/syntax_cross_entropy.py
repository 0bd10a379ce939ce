"""The loss of a model with a tagger: fairseq's own for the words, and ours for their tags."""

import math
from dataclasses import dataclass
from itertools import chain
from typing import Any

import torch
from fairseq import metrics
from fairseq.criterions import register_criterion
from fairseq.criterions.label_smoothed_cross_entropy import (
    LabelSmoothedCrossEntropyCriterion,
    LabelSmoothedCrossEntropyCriterionConfig,
)
from torch import Tensor
from torch.nn import functional as F

from fairseq_syntax.criterions.bracket_log import count_for_log, log_f1
from fairseq_syntax.data.characters import PADDING
from fairseq_syntax.data.word_tags import NO_GAP, TAG, TagBatch
from fairseq_syntax.errors import InputError
from fairseq_syntax.generation.viterbi import best_rows
from fairseq_syntax.models.presets import option
from fairseq_syntax.models.syntax_model import Task
from fairseq_syntax.models.syntax_transformer import SyntaxTransformerModel
from fairseq_syntax.modules.tagger import TagLogits

NAME = "syntax_cross_entropy"


@dataclass
class SyntaxCrossEntropyConfig(LabelSmoothedCrossEntropyCriterionConfig):
    syntax_weight: float = option(0.3, "weight of the tagger's loss beside the translation's")


@register_criterion(NAME, dataclass=SyntaxCrossEntropyConfig)
class SyntaxCrossEntropy(LabelSmoothedCrossEntropyCriterion):
    """With a frozen host the loss is the tagger's alone. Validation also logs bracket F1."""

    def __init__(
        self,
        task: Task,
        sentence_avg: bool,
        label_smoothing: float,
        ignore_prefix_size: int,
        report_accuracy: bool,
        syntax_weight: float,
    ) -> None:
        super().__init__(task, sentence_avg, label_smoothing, ignore_prefix_size, report_accuracy)
        self.syntax_weight = syntax_weight
        if not hasattr(task, "vocabularies"):
            raise InputError(f"--criterion {NAME} needs --task syntax_translation")
        self.vocabulary = task.vocabularies.require_tags()

    def forward(
        self, model: SyntaxTransformerModel, sample: dict[str, Any], reduce: bool = True
    ) -> tuple[Tensor, int, dict[str, Any]]:
        words, starts, logits = model(sample=sample)
        tags: TagBatch = sample["tags"]
        if logits:
            loss, log = _tagger_loss(starts, logits, tags)
        else:  # Distributed training waits for a gradient of every weight.
            weights = chain(model.cutter.parameters(), model.tagger.parameters())
            loss, log = torch.stack([w.flatten()[0] for w in weights]).float().sum() * 0, {}
        log = {key: log.get(key, 0) for key in ("syntax_loss", "tag_correct", "cut_correct")}
        log |= {"nwords": len(tags["rows"]), "ntrees": len(tags["sentences"])}
        if not model.training:
            log |= self._brackets(logits, tags) if logits else count_for_log((), ())
        if words:
            translation, nll = self.compute_loss(model, words, sample)
            loss, log["nll_loss"] = translation + self.syntax_weight * loss, nll.detach()
            if self.report_accuracy:
                log["n_correct"], log["total"] = map(
                    int, self.compute_accuracy(model, words, sample)
                )
        size = sample["nsentences"] if self.sentence_avg else sample["ntokens"]
        counts = {"ntokens": sample["ntokens"], "nsentences": sample["nsentences"]}
        return loss, size, log | counts | {"loss": loss.detach(), "sample_size": size}

    def _brackets(self, logits: TagLogits, tags: TagBatch) -> dict[str, int]:
        """For the gold words."""
        lengths = tags["starts"].sum(dim=1)
        gold = [rows.tolist() for rows in tags["rows"].cpu().split(lengths.tolist())]
        trees = (
            [self.vocabulary.decode(rows, ["x"] * len(rows)) for rows in sentences]
            for sentences in (gold, best_rows(logits, lengths))
        )
        return count_for_log(*trees)

    @classmethod
    def reduce_metrics(cls, logging_outputs: list[dict[str, Any]]) -> None:
        """`syntax_loss` is in bits for each word. `cut_accuracy` counts whole sentences."""

        def log(name: str, key: str, per: str, scale: float) -> None:
            total, count = (float(sum(x.get(k, 0) for x in logging_outputs)) for k in (key, per))
            if count:
                metrics.log_scalar(name, scale * total / count, count, round=3)

        if any("nll_loss" in x for x in logging_outputs):
            super().reduce_metrics(logging_outputs)
        else:
            log("loss", "loss", "sample_size", 1 / math.log(2))
        log("syntax_loss", "syntax_loss", "nwords", 1 / math.log(2))
        log("tag_accuracy", "tag_correct", "nwords", 100)
        log("cut_accuracy", "cut_correct", "ntrees", 100)
        log_f1(logging_outputs)


def _tagger_loss(
    starts: Tensor, logits: TagLogits, tags: TagBatch
) -> tuple[Tensor, dict[str, Any]]:
    """The sum over the characters' `starts` [R, N], and over every id of the words' rows."""
    gold, parts = tags["rows"][:, :-1].reshape(-1, TAG), tags["rows"][:, -1]
    labels = logits.lowest.size(3)
    lowest = torch.where(gold[:, 0] == NO_GAP, NO_GAP, gold[:, 0] * labels + gold[:, 1])
    is_character = tags["characters"]["kinds"] != PADDING
    loss = F.binary_cross_entropy_with_logits(
        starts.float(), tags["starts"].float(), is_character.float(), reduction="sum"
    )
    for scores, truth in (
        (logits.lowest.reshape(-1, 2 * labels), lowest),
        (logits.higher.reshape(-1, labels), gold[:, 2:].flatten()),
        (logits.parts, parts),
    ):
        loss = loss + F.cross_entropy(scores.float(), truth, reduction="sum")
    return loss, {
        "syntax_loss": loss.detach(),
        "tag_correct": (logits.parts.argmax(dim=1) == parts).sum(),
        "cut_correct": (((starts > 0) & is_character) == tags["starts"]).all(dim=1).sum(),
    }
