"""The loss of a model with a tagger: fairseq's own for the words, and ours for their syntax."""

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
from fairseq_syntax.errors import InputError, flag_name
from fairseq_syntax.generation.tagging.tagging import choose_rows
from fairseq_syntax.models.presets import option
from fairseq_syntax.models.syntax_model import SyntaxModel, Task
from fairseq_syntax.modules.tagging.auxiliary_heads import (
    AUXILIARY_LOSSES,
    TARGET_TAG,
    SourceSyntaxHead,
    TargetSyntaxHead,
)
from fairseq_syntax.modules.tagging.tagger import ArcLogits, Logits
from fairseq_syntax.training.parse_log import count_for_log, log_parse_scores

NAME = "syntax_cross_entropy"
# The log's entries that a batch without trees lacks.
_SUMS = ("syntax_loss", "tag_correct", "cut_correct", *(f"{x}_loss" for x in AUXILIARY_LOSSES))
_COUNTS = ("ncut", *(f"{x}_count" for x in AUXILIARY_LOSSES))


@dataclass
class SyntaxCrossEntropyConfig(LabelSmoothedCrossEntropyCriterionConfig):
    syntax_weight: float = option(0.3, "weight of the tagger's loss beside the translation's")
    target_tag_weight: Optional[float] = option(
        None, "weight of the auxiliary loss on the target's tags (default: --syntax-weight)"
    )
    source_head_weight: Optional[float] = option(
        None, "weight of the auxiliary loss on the source's heads (default: --syntax-weight)"
    )
    source_relation_weight: Optional[float] = option(
        None, "weight of the auxiliary loss on the source's relations (default: --syntax-weight)"
    )


@register_criterion(NAME, dataclass=SyntaxCrossEntropyConfig)
class SyntaxCrossEntropy(LabelSmoothedCrossEntropyCriterion):
    """For a parser or a frozen backbone it is the tagger's alone. Validation scores trees too."""

    def __init__(self, task: Task, cfg: SyntaxCrossEntropyConfig) -> None:
        stock = cfg.sentence_avg, cfg.label_smoothing, cfg.ignore_prefix_size, cfg.report_accuracy
        super().__init__(task, *stock)
        if not hasattr(task, "vocabularies"):
            raise InputError(f"--criterion {NAME} needs --task syntax_translation")
        self.vocabulary = task.vocabularies.require_tags()
        self.syntax_weight = cfg.syntax_weight
        self.weights = {name: _auxiliary_weight(name, cfg, task) for name in AUXILIARY_LOSSES}

    def forward(
        self, model: SyntaxModel, sample: dict[str, Any], reduce: bool = True
    ) -> tuple[Tensor, int, dict[str, Any]]:
        words, starts, logits = model(sample=sample)
        tags: TagBatch = sample["tags"]
        if logits:
            loss, log = _tagger_loss(starts, logits, tags)
        else:
            loss, log = words[1]["zero"] if words else model.zero_loss(), {}
        if not model.training:
            log |= self._count_trees(logits, sample)
        log["loss"] = loss.detach()
        if words:
            translation, nll = self.compute_loss(model, words, sample)
            # As a stock model logs them, since the best checkpoint is chosen by `loss`.
            log |= {"loss": translation.detach(), "nll_loss": nll.detach()}
            loss = translation + self.syntax_weight * loss
            for name, predictions in words[1]["auxiliary"].items():
                auxiliary, count = _cross_entropy(predictions), len(predictions[0].labels)
                loss = loss + self.weights[name] * auxiliary
                log |= {f"{name}_loss": auxiliary.detach(), f"{name}_count": count}
            if self.report_accuracy:
                correct, total = self.compute_accuracy(model, words, sample)
                log |= {"n_correct": int(correct), "total": int(total)}
        size = sample["nsentences"] if self.sentence_avg else sample["ntokens"]
        log |= {"ntokens": sample["ntokens"], "nsentences": sample["nsentences"]}
        log |= {"nwords": len(tags["rows"]), "sample_size": size}
        # Processes add up their logs key by key, so each needs all the keys, with the same types.
        zeros = dict.fromkeys(_SUMS, loss.new_zeros(())) | dict.fromkeys(_COUNTS, 0)
        return loss, size, zeros | log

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
        """Losses are in bits for each word or token. `cut_accuracy` counts whole sentences."""

        def log(name: str, key: str, per: str, scale: float = 1 / math.log(2)) -> None:
            total, count = (float(sum(x.get(k, 0) for x in logging_outputs)) for k in (key, per))
            if count:
                metrics.log_scalar(name, scale * total / count, count, round=3)

        if any("nll_loss" in x for x in logging_outputs):
            super().reduce_metrics(logging_outputs)
        else:
            log("loss", "loss", "sample_size")
        log("syntax_loss", "syntax_loss", "nwords")
        log("tag_accuracy", "tag_correct", "nwords", 100)
        log("cut_accuracy", "cut_correct", "ncut", 100)
        for name in AUXILIARY_LOSSES:
            log(f"{name}_loss", f"{name}_loss", f"{name}_count")
        log_parse_scores(logging_outputs)


def _auxiliary_weight(name: str, cfg: SyntaxCrossEntropyConfig, task: Task) -> float:
    """A loss that is given a weight of its own must have its head in the model."""
    weight, flag = getattr(cfg, f"{name}_weight"), flag_name(f"{name}_weight")
    if not weight:
        return cfg.syntax_weight if weight is None else 0
    if not 0 < weight < math.inf:
        raise InputError(f"{flag} must be 0 or more, not {weight}")
    heads = {type(module) for module in task.models.modules()}
    if TargetSyntaxHead not in heads:
        raise InputError(
            f"{flag} needs a syntax_transformer that has not been frozen since its run began"
        )
    if name != TARGET_TAG and SourceSyntaxHead not in heads:
        raise InputError(
            f"{flag} needs the source's parses from the start of the run: "
            "make the data with fairseq-syntax preprocess --source-dependencies"
        )
    return weight


def _cross_entropy(predictions: Iterable[tuple[Tensor, Tensor]]) -> Tensor:
    """The sum over pairs of logits [N, classes] and labels [N]."""
    losses = [F.cross_entropy(x.float(), y, reduction="sum") for x, y in predictions]
    return torch.stack(losses).sum()


def _tagger_loss(
    starts: Tensor | None, logits: Logits, tags: TagBatch
) -> tuple[Tensor, dict[str, Any]]:
    """The sum over every id of the words' rows, and over the characters' `starts` [R, N]."""
    loss = _cross_entropy(_choices(logits, tags["rows"]))
    log: dict[str, Any] = {"tag_correct": (logits.parts.argmax(dim=1) == tags["rows"][:, -1]).sum()}
    if starts is not None:
        truth, is_character = tags["starts"], tags["characters"]["kinds"] != PADDING
        arguments = starts.float(), truth.float(), is_character.float()
        loss = loss + F.binary_cross_entropy_with_logits(*arguments, reduction="sum")
        log["cut_correct"] = (((starts > 0) & is_character) == truth).all(dim=1).sum()
        log["ncut"] = len(starts)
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
