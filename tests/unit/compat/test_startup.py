"""The hook that runs in every Python process."""

import subprocess
import sys

import pytest
from support.commands import spawn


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


@pytest.mark.skipif(sys.version_info < (3, 11), reason="there is no hook before Python 3.11")
def test_the_bare_user_dir_is_found_from_any_folder(tmp_path):
    flags = "nowhere --user-dir fairseq_syntax --task syntax_translation --arch seq2drnn"
    done = spawn("fairseq-train", flags, "--optimizer sgd --batch-size 1", cwd=tmp_path)
    assert done.stderr.endswith("error: nowhere is not a data folder: it has no dictionaries\n")
