"""The hook that runs in every Python process."""

import os
import subprocess
import sys

import pytest


def python(code, **environment):
    argv = [sys.executable, "-c", code]
    return subprocess.run(argv, capture_output=True, text=True, env=os.environ | environment)


def test_the_hook_imports_nothing_of_ours_and_leaves_dataclasses_as_it_found_them():
    done = python(
        "import sys, dataclasses\n"
        "assert 'fairseq_syntax_startup' in sys.modules and 'torch' not in sys.modules\n"
        "before = dict(vars(dataclasses))\n"
        "import fairseq\n"
        "assert vars(dataclasses) == before and 'fairseq_syntax' not in sys.modules\n"
        "assert dataclasses.make_dataclass('Other', ['x']).__hash__ is None\n"
        "import fairseq_syntax\n"
        "assert 'seq2drnn' in fairseq.models.ARCH_MODEL_REGISTRY\n"
    )
    assert done.returncode == 0, done.stderr


@pytest.mark.skipif(sys.version_info < (3, 11), reason="fairseq needs no hook before Python 3.11")
def test_the_hook_has_an_off_switch():
    assert "mutable default" in python("import fairseq", FAIRSEQ_SYNTAX_NO_STARTUP_HOOK="1").stderr
