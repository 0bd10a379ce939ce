"""Repairs that fairseq 0.12 needs, each with its reason.

None changes a model's weights or scores. The repair that must run before fairseq is imported is the
top-level module `fairseq_syntax_startup`.
"""

import functools
import os
import sys

from fairseq_syntax.errors import FAIRSEQ_IS_MISSING, InputError, is_fairseq

try:
    from fairseq_syntax.compat import commands, data_files, encoder_layer, search  # noqa: F401
    from fairseq_syntax.compat.checkpoints import loading, saving  # noqa: F401
    from fairseq_syntax.compat.repairs import REPAIRS, install
except ModuleNotFoundError as error:
    if not is_fairseq(error):
        raise
    raise InputError(FAIRSEQ_IS_MISSING) from None


@functools.cache
def apply_repairs() -> tuple[str, ...]:
    """Apply every repair that the installed versions need, once, and say what each does."""
    loading.guard_torch_load()
    for owner, name, replacement, _ in REPAIRS:
        install(owner, name, replacement)
    if "fairseq_cli.hydra_train" in sys.modules:
        # Or Hydra would catch a user's mistake, and print it with a traceback.
        os.environ.setdefault("HYDRA_FULL_ERROR", "1")
    return tuple(dict.fromkeys(effect for *_, effect in REPAIRS))
