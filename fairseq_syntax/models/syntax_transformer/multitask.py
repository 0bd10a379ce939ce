"""Chooses the auxiliary heads of a `syntax_transformer`, and notes them among its saved flags.

`has_teacher` says whether it has auxiliary heads, and `taught_relations` lists the source's
relations that they predict. A checkpoint without those two flags has no such heads.
"""

import logging
from pathlib import Path
from typing import Any

from fairseq_syntax.errors import InputError
from fairseq_syntax.models.pretrained.shape import model_flags
from fairseq_syntax.models.syntax_model import Task

logger = logging.getLogger(__name__)


def choose_auxiliary_heads(args: Any, task: Task, state: dict[str, Any] | None) -> None:
    """A resumed run keeps its checkpoint's heads, whose weights its optimiser knows.

    Args:
        state: the checkpoint that the run starts from.
    """
    dependencies, path = task.vocabularies.dependencies, task.restored_checkpoint
    relations = [*dependencies.relations] if dependencies else []
    has_heads = not args.freeze_transformer
    if state and path and path != Path(task.cfg.finetune_from_model or ""):
        saved = model_flags(state)
        if (was_control := bool(saved.get("syntax_control"))) != args.syntax_control:
            raise InputError(
                f"{path} was trained {'with' if was_control else 'without'} --syntax-control, "
                "and must be resumed so; for a new run, choose another --save-dir"
            )
        learnt = [*(saved.get("taught_relations") or ())]
        if has_heads and learnt and learnt != relations:
            raise InputError(
                f"{path} was trained on source relations that are not those of "
                f"{task.vocabularies.folder.path}; use its data, or --finetune-from-model"
            )
        if has_heads and not (saved.get("has_teacher") and learnt == relations):
            logger.warning(
                "%s lacks some of the auxiliary losses, and so does a run that resumes it; "
                "--finetune-from-model would add them",
                path,
            )
        has_heads, relations = has_heads and bool(saved.get("has_teacher")), learnt
    args.has_teacher, args.taught_relations = has_heads, relations if has_heads else []
