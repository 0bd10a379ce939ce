"""The `fairseq-syntax` command. Subcommands import torch only when they run."""

import argparse
import sys
from collections.abc import Sequence

from fairseq_syntax.cli import export, parse, preprocess, translate
from fairseq_syntax.errors import InputError

_COMMANDS = (parse, preprocess, export, translate)


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        prog="fairseq-syntax", description="Syntax for machine translation with fairseq."
    )
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for module in _COMMANDS:
        name = module.__name__.rpartition(".")[2]
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        module.add_arguments(command)
        command.set_defaults(run=module.run)
    args = parser.parse_args(argv)
    try:
        vars(args).pop("run")(args)
    except (InputError, OSError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
