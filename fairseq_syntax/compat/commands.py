"""Has fairseq's commands find this package, name the flags that they lack, and tell the task."""

import inspect
import os
import re
import sys
from argparse import Namespace
from pathlib import Path
from typing import Any

from fairseq import checkpoint_utils, utils
from fairseq.data.data_utils import infer_language_pair
from fairseq.dataclass import utils as config_utils
from fairseq.distributed import utils as distributed_utils

from fairseq_syntax.compat.repairs import Function, repair
from fairseq_syntax.errors import InputError

_PACKAGE = Path(__file__).parent.parent
_DEFAULT_RATE = [0.25]  # fairseq's, which is for SGD.
_GIVES_RATE = re.compile(r"(--lr|\+*optimization\.lr)(=|$)")


@repair(utils, "import_user_module", "--user-dir may be spelt in any way")
def import_unless_ours(import_user_module: Function, args: Any) -> None:
    """fairseq compares paths as strings, so it takes a link or the bare name for a rival package.

    That stops any program that imports us first, and each worker that such a program spawns.
    """
    user_dir = getattr(args, "user_dir", None)
    if user_dir is None or not _is_this_package(Path(user_dir)):
        import_user_module(args)


def _is_this_package(path: Path) -> bool:
    if not path.exists():
        return path == Path(_PACKAGE.name)
    if path.name == _PACKAGE.name and not path.samefile(_PACKAGE):
        raise InputError(
            f"--user-dir {path.absolute()} is a second copy of {_PACKAGE}, which this program "
            "has already imported; pass that one"
        )
    return path.samefile(_PACKAGE)


@repair(distributed_utils, "call_main", "training names the flags that it lacks")
def check_and_call(call_main: Function, cfg: Any, main: Function, **kwargs: Any) -> Any:
    if os.path.basename(inspect.getfile(main)) == "train.py":
        _require_training_flags(cfg)
    return call_main(cfg, main, **kwargs)


@repair(checkpoint_utils, "load_checkpoint", "a run is checked before it writes any file")
def check_and_restore(restore: Function, cfg: Any, trainer: Any, **kwargs: Any) -> Any:
    """This is before the optimiser is built, so a task's `begin_training` may still change it."""
    _require_training_flags(trainer.cfg)  # Hydra imports a plugin only after `call_main`.
    if hasattr(trainer.task, "begin_training"):
        trainer.task.begin_training(trainer.cfg)
    return restore(cfg, trainer, **kwargs)


def _require_training_flags(cfg: Any) -> None:
    """With no optimiser or batch size, training ends in a traceback. With no --lr, in noise."""
    optimizer, scheduler = (getattr(x, "_name", None) for x in (cfg.optimizer, cfg.lr_scheduler))
    needs_rate = "adam" in (optimizer or "adam") and scheduler != "manual"
    has_rate = cfg.optimization.lr != _DEFAULT_RATE or any(map(_GIVES_RATE.match, sys.argv))
    is_missing = {
        "--optimizer adam": not optimizer,
        "--lr 5e-4": needs_rate and not has_rate,
        "--batch-size 64": not (cfg.dataset.batch_size or cfg.dataset.max_tokens),
    }
    if flags := " ".join(filter(is_missing.get, is_missing)):
        raise InputError(f"training needs flags that have no usable default; add, say: {flags}")


@repair(config_utils, "override_module_args", "--tokenizer moses asks for the languages")
def require_languages(convert: Function, args: Namespace) -> Any:
    """fairseq finds a data-bin's languages only after its tokeniser has failed for lack of them."""
    languages = [getattr(args, f"{side}_lang", "") for side in ("source", "target")]
    if getattr(args, "tokenizer", None) == "moses" and None in languages:
        data = str(getattr(args, "data", ""))
        source, target = infer_language_pair(data) if os.path.isdir(data) else (None, None)
        flags = f"-s {source or 'SOURCE'} -t {target or 'TARGET'}"
        raise InputError(f"--tokenizer moses needs the languages; add {flags}")
    return convert(args)
