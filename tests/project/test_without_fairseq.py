"""A user who has run only the first line of the install is given the second."""

import subprocess
import sys

COMMANDS = """
    preprocess -s de -t en --trainpref x
    export x --data x -o y
    translate x
    inspect x Hund
    probe x --bert x
    rsa x x x
    robustness x --source x --ref x
    parse in -o out --kind constituents --lang en --parser seq2drnn --parser-model x
"""
PROGRAM = f"""
import sys
from fairseq_syntax import cli
sys.modules["fairseq"] = None
for command in {COMMANDS!r}.strip().splitlines():
    try:
        cli.main(command.split())
    except SystemExit as end:
        print(end)
"""


def test_every_command_that_needs_it_prints_the_missing_line(tmp_path):
    (tmp_path / "in").write_text("A dog.\n")
    argv = [sys.executable, "-c", PROGRAM]
    done = subprocess.run(argv, capture_output=True, encoding="utf-8", cwd=tmp_path)
    message = "error: fairseq is missing: pip install --no-deps fairseq==0.12.2"
    assert done.stdout.splitlines() == [message] * 8, done.stderr
