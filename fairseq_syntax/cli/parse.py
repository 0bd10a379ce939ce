"""Parse text, one sentence a line, into CoNLL-U or bracketed trees."""

import argparse
from pathlib import Path
from typing import Any

from fairseq_syntax.cli.arguments import keep_fairseq_quiet, positive
from fairseq_syntax.errors import InputError
from fairseq_syntax.parsers.line_parser import DEFAULT_BATCH_SIZE
from fairseq_syntax.parsers.loading import BACK_ENDS
from fairseq_syntax.parsers.parse_file import KINDS, ParseJob, parse_file
from fairseq_syntax.parsers.settings import ParserSettings, parser_of
from fairseq_syntax.text.subwords import BPE_KINDS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("input", type=Path, metavar="IN", help="UTF-8 text; may be .gz")
    add("-o", "--output", type=Path, required=True, metavar="OUT", help="may be .gz")
    add("--kind", choices=KINDS, required=True, help="CoNLL-U, or one tree a line")
    add("--overwrite", action="store_true", help="replace OUT, or a different job's partial OUT")

    add = parser.add_argument_group("parser").add_argument
    add("--lang", required=True, help="the text's language, such as de, en, ru or zh")
    add("--parser", choices=BACK_ENDS, help="not needed for a parser that you exported")
    add("--parser-model", metavar="NAME_OR_DIR", help="default: chosen by language")
    add("--pretokenized", action="store_true", help="the words are what lies between spaces")

    add = parser.add_argument_group(
        "cut text", "Pieces and tokens are joined before parsing. By default, marks in IN say how."
    ).add_argument
    add("--bpe", choices=(*BPE_KINDS, "none"), help="what cut IN into pieces")
    add("--tokenizer", choices=("moses", "none"), help="what tokenised IN")

    add = parser.add_argument_group(
        "speed", "To resume a killed run, repeat its command."
    ).add_argument
    add("--device", help="cpu, cuda or cuda:N (default: a GPU if there is one)")
    add(
        "--batch-size",
        type=positive,
        default=DEFAULT_BATCH_SIZE,
        metavar="N",
        help=f"at most N sentences at a time (default: {DEFAULT_BATCH_SIZE})",
    )
    add("--workers", type=positive, default=1, metavar="N", help="processes, of one thread each")
    add("--num-shards", type=positive, default=1, metavar="N", help="cut IN into N runs of lines")
    add("--shard-id", type=int, default=0, metavar="I", help="parse run I, counted from 0")


def run(args: argparse.Namespace) -> None:
    keep_fairseq_quiet()
    options: dict[str, Any] = vars(args) | {"parser": args.parser or parser_of(args.parser_model)}
    if not options["parser"]:
        raise InputError("give --parser, or as --parser-model a folder from fairseq-syntax export")
    names = ("parser", "lang", "parser_model", "pretokenized")
    settings = ParserSettings(*(options.pop(name) for name in names))
    print(parse_file(ParseJob(settings=settings, **options)))
