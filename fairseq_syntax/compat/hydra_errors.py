"""Lets a user's mistake end `fairseq-hydra-train` as it ends fairseq's other commands."""

import os
import sys


def let_errors_through() -> None:
    """Hydra catches every error and prints its traceback, unless it is told to pass them on."""
    if "fairseq_cli.hydra_train" in sys.modules:
        os.environ.setdefault("HYDRA_FULL_ERROR", "1")
