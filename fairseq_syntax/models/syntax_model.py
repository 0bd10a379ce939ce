"""What all our models share, and what they expect of a task."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, ClassVar, Protocol

import torch
from fairseq import hub_utils
from fairseq.data import Dictionary
from fairseq.dataclass import FairseqDataclass
from fairseq.models import BaseFairseqModel
from fairseq.tasks.translation import TranslationConfig
from torch import Tensor, nn

from fairseq_syntax.data.profile import TrainingProfile
from fairseq_syntax.data.vocabularies import Vocabularies
from fairseq_syntax.errors import InputError
from fairseq_syntax.generation.options import SearchOptions


class Task(Protocol):
    """The part of our tasks that a model is built from."""

    cfg: TranslationConfig
    source_dictionary: Dictionary
    target_dictionary: Dictionary
    vocabularies: Vocabularies
    is_parsing: bool
    models: nn.ModuleList
    profile: TrainingProfile

    @property
    def is_fresh_start(self) -> bool:
        """Whether the model being built will get no weights from a checkpoint."""

    @property
    def restored_checkpoint(self) -> Path | None:
        """The one that training is about to load into the model being built."""

    def search_options(self, args: Any) -> SearchOptions:
        """fairseq's generation flags, with the task's own."""


class SyntaxModel(BaseFairseqModel):
    """It says what it needs: annotations by its modules' `needs`, a criterion and a generator.

    Attributes:
        criterion: the name of the only one that trains it; None if fairseq's own do.
        needs_every_tree: a sentence that has no tree would give it no loss.
        hub_interface: what `from_pretrained` makes of a task and its models. The hub sets it.
    """

    criterion: ClassVar[str | None] = None
    needs_every_tree = False
    hub_interface: ClassVar[Callable[..., nn.Module]]

    @classmethod
    def complete_flags(cls, cfg: Any, task: Task) -> None:
        """Before training, change the flags that are saved. `build_model` gets only a copy."""

    def zero_loss(self) -> Tensor:
        """For a batch without trees. Distributed training waits for a gradient of every weight."""
        weights = (weight.flatten()[0] for weight in self.parameters() if weight.requires_grad)
        return torch.stack([*weights]).float().sum() * 0

    def build_generator(
        self, models: Sequence[nn.Module], task: Task, args: Any, build_stock: Callable[[], Any]
    ) -> Any:
        """The generator for an ensemble that it is a member of. `build_stock` gives fairseq's."""
        return build_stock()

    @classmethod
    def from_pretrained(
        cls,
        model_name_or_path: str,
        checkpoint_file: str = "model.pt",
        data_name_or_path: str = ".",
        **overrides: Any,
    ) -> nn.Module:
        """fairseq's loader, for an exported folder or a checkpoint with its data folder."""
        place = str(model_name_or_path), checkpoint_file, str(data_name_or_path)
        loaded = hub_utils.from_pretrained(*place, **overrides)
        return cls.hub_interface(loaded["task"], loaded["models"])


def vocabularies_of(task: Task, cfg: FairseqDataclass) -> Vocabularies:
    """The vocabularies that the model of `cfg` is built for."""
    if not hasattr(task, "vocabularies"):
        raise InputError(f"{cfg._name} needs --task syntax_translation")
    return task.vocabularies
