"""Adam with a learning rate of its own for BERT."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fairseq.optim import register_optimizer
from fairseq.optim.adam import FairseqAdam, FairseqAdamConfig
from torch import nn

from fairseq_syntax.compat.checkpoints.loading import read_checkpoint
from fairseq_syntax.errors import InputError
from fairseq_syntax.models.presets import option
from fairseq_syntax.modules.bert import PARAMETER_GROUP, find_bert

logger = logging.getLogger(__name__)


@dataclass
class GroupedAdamConfig(FairseqAdamConfig):
    bert_lr_scale: float = option(0.05, "BERT's learning rate, as a share of --lr")
    bert_freeze_updates: int = option(0, "leave BERT as it is for the first N updates")


@register_optimizer("grouped_adam", dataclass=GroupedAdamConfig)
class GroupedAdam(FairseqAdam):
    """Scaling BERT's gradients would do nothing under Adam, so its rate is scaled instead."""

    def __init__(self, cfg: GroupedAdamConfig, params: Iterable[nn.Parameter]) -> None:
        others: list[nn.Parameter] = []
        bert: list[nn.Parameter] = []
        for weight in params:
            is_bert = getattr(weight, "param_group", None) == PARAMETER_GROUP
            (bert if is_bert else others).append(weight)
        if len(others) == 1 and not bert:
            raise InputError("under --fp16, grouped_adam needs --fp16-no-flatten-grads")
        super().__init__(cfg, [{"params": group} for group in (others, bert) if group])

    def step(self, *args: Any, **kwargs: Any) -> None:
        # The scheduler gives every group the same rate, so BERT's is set just before each step.
        main, *groups = self.param_groups
        updates = self.optimizer.state[main["params"][0]].get("step", main.get("step", 0))
        for group in groups:
            is_frozen = updates < self.cfg.bert_freeze_updates
            group["lr"] = 0.0 if is_frozen else main["lr"] * self.cfg.bert_lr_scale
        super().step(*args, **kwargs)


def spare_bert(run: Any, model: nn.Module, resumed: Path | None) -> None:
    """Put grouped_adam in the place of a run's adam, whose full rate would wreck a BERT.

    Args:
        resumed: the checkpoint whose optimiser the run goes on with. That one stays.
    """
    if run.optimizer._name != "adam" or not (bert := find_bert(model)) or bert.frozen:
        return
    history = read_checkpoint(resumed)["optimizer_history"] if resumed else [{}]
    if history[-1].get("optimizer_name") != FairseqAdam.__name__:
        run.optimizer = {**run.optimizer, "_name": "grouped_adam"}
        run.common.fp16_no_flatten_grads = True
        logger.info("BERT learns at %g of --lr; see grouped_adam", GroupedAdamConfig.bert_lr_scale)
