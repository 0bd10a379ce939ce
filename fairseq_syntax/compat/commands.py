"""Has fairseq's commands name the flags that they lack, and lets a task see the run's own."""

import functools
import inspect
import os
import re
import sys
from argparse import Namespace
from collections.abc import Callable
from typing import Any

from fairseq import checkpoint_utils
from fairseq.data.data_utils import infer_language_pair
from fairseq.dataclass import utils as config_utils
from fairseq.distributed import utils as distributed_utils

from fairseq_syntax.errors import InputError

_DEFAULT_RATE = [0.25]  # fairseq's, which is for SGD.
_GIVES_RATE = re.compile(r"(--lr|\+*optimization\.lr)(=|$)")


def check_training_flags() -> None:
    """Without an optimiser or a batch size, training ends in a traceback. Without --lr, in noise.

    A task's `begin_training` is called before the optimiser is built and any file is written.
    """
    call_main, restore = distributed_utils.call_main, checkpoint_utils.load_checkpoint

    @functools.wraps(call_main)
    def check_and_call(cfg: Any, main: Callable[..., Any], **kwargs: Any) -> Any:
        if os.path.basename(inspect.getfile(main)) == "train.py":
            _require_flags(cfg)
        return call_main(cfg, main, **kwargs)

    @functools.wraps(restore)
    def check_and_restore(cfg: Any, trainer: Any, **kwargs: Any) -> Any:
        _require_flags(trainer.cfg)  # Hydra imports a plugin only after `call_main`.
        if hasattr(trainer.task, "begin_training"):
            trainer.task.begin_training(trainer.cfg)
        return restore(cfg, trainer, **kwargs)

    distributed_utils.call_main = check_and_call
    checkpoint_utils.load_checkpoint = check_and_restore


def _require_flags(cfg: Any) -> None:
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


def require_languages() -> None:
    """fairseq finds a data-bin's languages only after its tokeniser has failed for lack of them."""
    convert = config_utils.override_module_args

    @functools.wraps(convert)
    def check_and_convert(args: Namespace) -> Any:
        languages = [getattr(args, f"{side}_lang", "") for side in ("source", "target")]
        if getattr(args, "tokenizer", None) == "moses" and None in languages:
            data = str(getattr(args, "data", ""))
            source, target = infer_language_pair(data) if os.path.isdir(data) else (None, None)
            flags = f"-s {source or 'SOURCE'} -t {target or 'TARGET'}"
            raise InputError(f"--tokenizer moses needs the languages; add {flags}")
        return convert(args)

    config_utils.override_module_args = check_and_convert
