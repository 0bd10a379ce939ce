"""The `fairseq-syntax` command. Subcommands import torch only when they run."""

import argparse
import io
import sys
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

from fairseq_syntax.errors import FAIRSEQ_IS_MISSING, InputError, is_fairseq

# By name, each subcommand's module, which has `add_arguments` and `run`.
COMMANDS = {
    path.stem: ".".join([__name__, *path.relative_to(__path__[0]).with_suffix("").parts])
    for path in sorted(Path(__path__[0]).rglob("[a-z]*.py"), key=lambda path: path.stem)
    if path.stem != "arguments"
}


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        prog="fairseq-syntax", description="Syntax for machine translation with fairseq."
    )
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    argv = sys.argv[1:] if argv is None else argv
    # Only the chosen command is imported, so that `doctor` runs whatever the others lack.
    for name in [name for name in argv[:1] if name in COMMANDS] or COMMANDS:
        module = import_module(COMMANDS[name])
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        module.add_arguments(command)
        command.set_defaults(run=module.run)
    if isinstance(sys.stdout, io.TextIOWrapper):  # Whatever the locale.
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace", newline="\n")
    args = parser.parse_args(argv)
    try:
        vars(args).pop("run")(args)
    except BrokenPipeError:  # As under `| head`, which is no mistake.
        sys.stdout = sys.stderr  # Python would flush the closed pipe again as it exits.
        sys.exit(141)
    except (InputError, OSError) as error:
        sys.exit(f"error: {error}")
    except ModuleNotFoundError as error:
        if not is_fairseq(error):
            raise
        sys.exit(f"error: {FAIRSEQ_IS_MISSING}")
    except KeyboardInterrupt:
        sys.exit(130)
