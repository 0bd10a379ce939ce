"""The loss of a tree: its labels, its topology and its tags."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from fairseq import metrics, utils
from fairseq.criterions import FairseqCriterion, register_criterion
from fairseq.dataclass import FairseqDataclass
from fairseq.tasks import FairseqTask
from omegaconf import II
from torch import Tensor
from torch.nn import functional as F

from fairseq_syntax.data.annotations.tree_vocabulary import CONTINUES
from fairseq_syntax.errors import InputError
from fairseq_syntax.models.presets import option
from fairseq_syntax.models.tree_model import TreeModel
from fairseq_syntax.training.word_loss import word_loss

NAME = "tree_cross_entropy"


@dataclass
class TreeCrossEntropyConfig(FairseqDataclass):
    label_smoothing: float = option(0.0, "epsilon for smoothing the word and phrase labels")
    topology_weight: float = option(0.3, "weight of the leaf and sibling losses (the paper's α)")
    tag_weight: float = option(0.2, "weight of the loss of the part-of-speech tags")
    next_word_weight: float = option(0.5, "weight of the loss of seq2drnn_attn's next-word head")
    sentence_avg: bool = II("optimization.sentence_avg")


@register_criterion(NAME, dataclass=TreeCrossEntropyConfig)
class TreeCrossEntropy(FairseqCriterion):
    """Σ label loss + α Σ (leaf loss + sibling loss) + β Σ tag loss, over the nodes below ROOT.

    A model with a next-word head adds γ times that head's loss, over the words and the end.
    """

    def __init__(
        self,
        task: FairseqTask,
        label_smoothing: float,
        topology_weight: float,
        tag_weight: float,
        next_word_weight: float,
        sentence_avg: bool,
    ) -> None:
        super().__init__(task)
        self.label_smoothing = label_smoothing
        self.topology_weight = topology_weight
        self.tag_weight = tag_weight
        self.next_word_weight = next_word_weight
        self.sentence_avg = sentence_avg

    def forward(
        self, model: TreeModel, sample: dict[str, Any], reduce: bool = True
    ) -> tuple[Tensor, int, dict[str, Any]]:
        if not hasattr(model, "decoder") or "trees" not in sample:
            raise InputError(f"--criterion {NAME} needs a tree model and --task syntax_translation")
        trees = model.decoder.known(sample["trees"])
        logits = model(sample["net_input"], trees, logits=True)

        bits = torch.stack([trees["is_leaf"], trees["has_sibling"]], dim=1)
        bit_logits = logits.topology.float()
        bit_losses = F.binary_cross_entropy_with_logits(bit_logits, bits.float(), reduction="none")
        leaf_loss, sibling_loss = bit_losses.sum(dim=0)
        leaf_correct, sibling_correct = ((bit_logits > 0) == bits).sum(dim=0)

        epsilon, phrases = self.label_smoothing, trees["label"][trees["phrases"]]
        phrase_entropy = partial(F.cross_entropy, logits.phrases.float(), phrases, reduction="sum")
        phrase_loss, phrase_nll = phrase_entropy(label_smoothing=epsilon), phrase_entropy()
        words, weights = trees["label"][trees["leaves"]], [self.next_word_weight, 1.0]
        loss, smoothed, nll = word_loss(logits.words, weights[-len(logits.words) :], words, epsilon)
        of_head = {}
        if logits.ends:
            ends = trees["previous_words"][:, 0]
            end_loss, _, end_nll = word_loss([logits.ends], weights[:1], ends, epsilon)
            loss, of_head["next_word_nll"] = loss + end_loss, nll[0] + end_nll[0]

        tags = trees["tag"][trees["leaves"]]
        tag_logits = logits.tags.float()
        tag_loss = F.cross_entropy(tag_logits, tags, reduction="sum")

        topology_loss = leaf_loss + sibling_loss
        loss = loss + phrase_loss + self.topology_weight * topology_loss
        loss = loss + self.tag_weight * tag_loss
        sample_size = sample["nsentences"] if self.sentence_avg else sample["ntokens"]
        sums = {
            "loss": loss,
            "nll_loss": nll[-1] + phrase_nll + topology_loss,
            "label_loss": smoothed[-1] + phrase_loss,
            "leaf_loss": leaf_loss,
            "sibling_loss": sibling_loss,
            "tag_loss": tag_loss,
            "leaf_correct": leaf_correct,
            "sibling_correct": sibling_correct,
            "tag_correct": (tag_logits.argmax(dim=1) == tags).sum(),
            "attention_entropy": torch.special.entr(logits.attention.detach()).sum(),
            "nwords": (tags != CONTINUES).sum() + sample["nsentences"],
            **of_head,
        }
        counts = {
            "nnodes": len(bits),
            "nleaves": len(tags),
            "ntokens": sample["ntokens"],
            "nsentences": sample["nsentences"],
            "sample_size": sample_size,
        }
        return loss, sample_size, {key: value.detach() for key, value in sums.items()} | counts

    @classmethod
    def reduce_metrics(cls, logging_outputs: list[dict[str, Any]]) -> None:
        """Losses are in bits: those of the topology for each node, the others for each token."""

        def total(key: str) -> float:
            return float(sum(log.get(key, 0) for log in logging_outputs))

        def log(name: str, key: str, per: str, scale: float = 1 / math.log(2)) -> None:
            count = total(per)
            metrics.log_scalar(name, scale * total(key) / max(count, 1), count, round=3)

        log("loss", "loss", "sample_size")
        log("nll_loss", "nll_loss", "ntokens")
        log("_word_nll", "nll_loss", "nwords")
        metrics.log_derived("ppl", lambda meters: utils.get_perplexity(meters["nll_loss"].avg))
        metrics.log_derived("word_ppl", lambda m: utils.get_perplexity(m["_word_nll"].avg))
        log("label_loss", "label_loss", "ntokens")
        if any("next_word_nll" in output for output in logging_outputs):
            log("next_word_nll", "next_word_nll", "ntokens")
        for part, per in (("leaf", "nnodes"), ("sibling", "nnodes"), ("tag", "nleaves")):
            log(f"{part}_loss", f"{part}_loss", per)
            log(f"{part}_accuracy", f"{part}_correct", per, scale=100)
        log("attention_entropy", "attention_entropy", "nnodes")

    @staticmethod
    def logging_outputs_can_be_summed() -> bool:
        return True
