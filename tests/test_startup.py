"""The hook that runs in every Python process."""

import subprocess
import sys


def python(code):
    argv = [sys.executable, "-c", code]
    return subprocess.run(argv, capture_output=True, text=True)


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
