"""The loss of a model with a tagger: fairseq's own for the words, and ours for their tags."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Optional

import torch
from fairseq import metrics
from fairseq.criterions import register_criterion
from fairseq.criterions.label_smoothed_cross_entropy import (
    LabelSmoothedCrossEntropyCriterion,
    LabelSmoothedCrossEntropyCriterionConfig,
)
from torch import Tensor
from torch.nn import functional as F

from fairseq_syntax.data.annotations.characters import PADDING
from fairseq_syntax.data.annotations.word_syntax import TagBatch
from fairseq_syntax.data.annotations.word_tags import NO_GAP, TAG
from fairseq_syntax.errors import InputError
from fairseq_syntax.generation.tagging.tagging import choose_rows
from fairseq_syntax.models.presets import option
from fairseq_syntax.models.syntax_model import SyntaxModel, Task
from fairseq_syntax.modules.tagging.auxiliary_heads import LESSONS
from fairseq_syntax.modules.tagging.tagger import ArcLogits, Logits
from fairseq_syntax.training.auxiliary_losses import choose_weights, log_lessons, sum_lessons
from fairseq_syntax.training.parse_log import count_for_log, log_parse_scores

NAME = "syntax_cross_entropy"


@dataclass
class SyntaxCrossEntropyConfig(LabelSmoothedCrossEntropyCriterionConfig):
    syntax_weight: float = option(0.3, "weight of the tagger's loss beside the translation's")
    target_tag_weight: Optional[float] = option(
        None, "weight of the decoder's loss on its next word's tags (default: --syntax-weight)"
    )
    source_head_weight: Optional[float] = option(
        None, "weight of the encoder's loss on the source's heads (default: likewise)"
    )
    source_relation_weight: Optional[float] = option(
        None, "weight of the encoder's loss on the source's relations (default: likewise)"
    )


@register_criterion(NAME, dataclass=SyntaxCrossEntropyConfig)
class SyntaxCrossEntropy(LabelSmoothedCrossEntropyCriterion):
    """For a parser or a frozen backbone it is the tagger's alone. Validation scores trees too."""

    def __init__(
        self,
        task: Task,
        sentence_avg: bool,
        label_smoothing: float,
        ignore_prefix_size: int,
        report_accuracy: bool,
        syntax_weight: float,
        target_tag_weight: float | None = None,
        source_head_weight: float | None = None,
        source_relation_weight: float | None = None,
    ) -> None:
        super().__init__(task, sentence_avg, label_smoothing, ignore_prefix_size, report_accuracy)
        self.syntax_weight = syntax_weight
        if not hasattr(task, "vocabularies"):
            raise InputError(f"--criterion {NAME} needs --task syntax_translation")
        self.vocabulary = task.vocabularies.require_tags()
        given = dict(zip(LESSONS, (target_tag_weight, source_head_weight, source_relation_weight)))
        self.lesson_weights = choose_weights(given, syntax_weight, task.models)

    def forward(
        self, model: SyntaxModel, sample: dict[str, Any], reduce: bool = True
    ) -> tuple[Tensor, int, dict[str, Any]]:
        words, starts, logits = model(sample=sample)
        tags: TagBatch = sample["tags"]
        if logits:
            loss, log = _tagger_loss(starts, logits, tags)
        else:
            loss, log = words[1]["zero"] if words else model.zero_loss(), {}
        # Processes add up their logs key by key, so each needs all the keys, with the same types.
        zero = loss.new_zeros(())
        log = {key: log.get(key, zero) for key in ("syntax_loss", "tag_correct", "cut_correct")}
        log["loss"] = loss.detach()
        log |= {"nwords": len(tags["rows"]), "ncut": len(tags["sentences"]) * ("starts" in tags)}
        if not model.training:
            log |= self._count_trees(logits, sample)
        if words:
            translation, nll = self.compute_loss(model, words, sample)
            # As a stock model logs them, since the best checkpoint is chosen by `loss`.
            log |= {"loss": translation.detach(), "nll_loss": nll.detach()}
            loss = translation + self.syntax_weight * loss
            losses, counted = sum_lessons(words[1].get("lessons", {}), zero)
            loss = sum((self.lesson_weights[name] * x for name, x in losses.items()), loss)
            log |= counted
            if self.report_accuracy:
                log["n_correct"], log["total"] = map(
                    int, self.compute_accuracy(model, words, sample)
                )
        size = sample["nsentences"] if self.sentence_avg else sample["ntokens"]
        counts = {"ntokens": sample["ntokens"], "nsentences": sample["nsentences"]}
        return loss, size, log | counts | {"sample_size": size}

    def _count_trees(self, logits: Logits | None, sample: dict[str, Any]) -> dict[str, int]:
        """For the gold words. A treebank's own parses are used if the sample has them."""
        tags, decode = sample["tags"], self.vocabulary.decode
        if "gold" in sample:
            gold = [sample["gold"][place] for place in tags["sentences"].tolist()]
        else:
            sentences = tags["rows"].cpu().split(tags["lengths"].tolist())
            gold = [decode(rows.tolist(), ["x"] * len(rows)) for rows in sentences]
        found = choose_rows([logits], tags["lengths"]) if logits else []
        trees = (decode(rows, parse.words) for rows, parse in zip(found, gold))
        return count_for_log(gold, trees, self.vocabulary.trees.are_headed)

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
        log("cut_accuracy", "cut_correct", "ncut", 100)
        log_lessons(logging_outputs)
        log_parse_scores(logging_outputs)


def _tagger_loss(
    starts: Tensor | None, logits: Logits, tags: TagBatch
) -> tuple[Tensor, dict[str, Any]]:
    """The sum over every id of the words' rows, and over the characters' `starts` [R, N]."""
    losses = [
        F.cross_entropy(x.float(), y, reduction="sum") for x, y in _choices(logits, tags["rows"])
    ]
    log = {"tag_correct": (logits.parts.argmax(dim=1) == tags["rows"][:, -1]).sum()}
    if starts is not None:
        truth, is_character = tags["starts"], tags["characters"]["kinds"] != PADDING
        arguments = starts.float(), truth.float(), is_character.float()
        losses.append(F.binary_cross_entropy_with_logits(*arguments, reduction="sum"))
        log["cut_correct"] = (((starts > 0) & is_character) == truth).all(dim=1).sum()
    loss = torch.stack(losses).sum()
    return loss, log | {"syntax_loss": loss.detach()}


def _choices(logits: Logits, rows: Tensor) -> Iterable[tuple[Tensor, Tensor]]:
    """Pairs of logits [N, classes] and the right classes [N]."""
    if isinstance(logits, ArcLogits):
        return zip(logits, rows.unbind(dim=1))
    gold, labels = rows[:, :-1].reshape(-1, TAG), logits.lowest.size(3)
    lowest = torch.where(gold[:, 0] == NO_GAP, NO_GAP, gold[:, 0] * labels + gold[:, 1])
    return (
        (logits.lowest.reshape(-1, 2 * labels), lowest),
        (logits.higher.reshape(-1, labels), gold[:, 2:].flatten()),
        (logits.parts, rows[:, -1]),
    )
