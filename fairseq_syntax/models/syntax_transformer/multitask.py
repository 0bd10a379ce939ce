"""Decides what a `syntax_transformer` is taught, and notes it among the model's saved flags.

`has_teacher` says whether there are teachers, and `taught_relations` lists the source's relations.
A checkpoint without them has no teachers.
"""

import logging
from argparse import Namespace
from pathlib import Path
from typing import Any

from fairseq_syntax.errors import InputError
from fairseq_syntax.models.syntax_model import Task

logger = logging.getLogger(__name__)


def plan_teaching(args: Any, task: Task, restored: dict[str, Any] | None) -> None:
    """A resumed run keeps its checkpoint's teachers, whose weights its optimiser knows.

    Args:
        restored: the checkpoint that training is about to load.
    """
    dependencies, path = task.vocabularies.dependencies, task.restored_checkpoint
    relations = [*dependencies.relations] if dependencies else []
    is_taught = not args.freeze_transformer
    if restored and not _is_start_of_fine_tuning(task):
        saved = restored["cfg"]["model"]
        saved = vars(saved) if isinstance(saved, Namespace) else saved
        if (was_control := bool(saved.get("syntax_control"))) != args.syntax_control:
            raise InputError(
                f"{path} was trained {'with' if was_control else 'without'} --syntax-control, "
                "and must be resumed so; for a new run, choose another --save-dir"
            )
        taught = [*(saved.get("taught_relations") or ())]
        if is_taught and taught and taught != relations:
            raise InputError(
                f"{path} was taught source relations that are not those of "
                f"{task.vocabularies.folder.path}; use its data, or --finetune-from-model"
            )
        if is_taught and not (saved.get("has_teacher") and taught == relations):
            logger.warning(
                "%s lacks some of the teacher's losses, and so does a run that resumes it; "
                "--finetune-from-model would add them",
                path,
            )
        is_taught, relations = is_taught and bool(saved.get("has_teacher")), taught
    args.has_teacher, args.taught_relations = is_taught, relations if is_taught else []


def _is_start_of_fine_tuning(task: Task) -> bool:
    start = task.cfg.finetune_from_model
    return bool(start) and Path(start) == task.restored_checkpoint
