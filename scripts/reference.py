"""Print docs/reference.md: every command and flag, from the code that defines them."""

import argparse
from collections.abc import Iterable, Iterator
from dataclasses import Field, fields
from importlib import import_module

from fairseq.criterions import CRITERION_DATACLASS_REGISTRY
from fairseq.models import MODEL_DATACLASS_REGISTRY
from fairseq.optim.adam import FairseqAdamConfig
from fairseq.tasks import TASK_DATACLASS_REGISTRY as TASKS

from fairseq_syntax.cli import COMMANDS
from fairseq_syntax.errors import flag_name
from fairseq_syntax.models.syntax_transformer.model import TaggerConfig
from fairseq_syntax.training.optim import GroupedAdamConfig

INTRODUCTION = """\
# Commands and flags

This page is the output of `python scripts/reference.py`. It lists what we add; fairseq's own flags
keep their meaning, and [Decoding](decoding.md) says which of them tree decoders take. In a Hydra
config, `--topology-weight` is `topology_weight`.
"""
FAMILIES = (
    ("seq2drnn", "seq2drnn_sync", "seq2drnn_sync_fast", "seq2drnn_attn"),
    ("seq2drnn_transformer",),
    ("bert_transformer", "sgbc", "sgbd"),
    ("sgb_seq2drnn",),
    ("bert_tagger",),
    ("seq2drnn_parser", "bert_parser"),
)


def table(title: str, headers: list[str], rows: Iterable[list[str]]) -> str:
    lines = [headers, ["---"] * len(headers), *rows]
    cells = ([cell.replace("|", "\\|").replace("<", "\\<") for cell in line] for line in lines)
    return f"{title}\n\n" + "".join(f"| {' | '.join(line)} |\n" for line in cells)


def commands() -> Iterator[str]:
    for name, module in zip(COMMANDS, map(import_module, COMMANDS.values())):
        module.add_arguments(parser := argparse.ArgumentParser(add_help=False))
        title = f"### `fairseq-syntax {name}`\n\n{module.__doc__}"
        yield table(title, ["Argument", "Meaning"], map(describe_argument, parser._actions))


def describe_argument(action: argparse.Action) -> list[str]:
    value = action.metavar or ("|".join(action.choices) if action.choices else action.dest.upper())
    value = {0: "", "+": f"{value}...", "*": f"[{value}...]", "?": f"[{value}]"}.get(
        action.nargs, value
    )
    usage = f"{', '.join(action.option_strings)} {value}".strip()
    meaning = (action.help or "") % vars(action)
    if action.required and action.option_strings:
        meaning += " (required)"
    return [f"`{usage}`", meaning]


def flags(title: str, configs: dict[str, type], base: type | None = None) -> str:
    """One column of defaults for each config, of the fields that `base` lacks."""
    inherited = {"_name", *(field.name for field in fields(base))} if base else {"_name"}
    columns = [{field.name: field for field in fields(config)} for config in configs.values()]
    every = {name: field for column in columns for name, field in column.items()}
    rows = (
        [describe_flag(field), field.metadata["help"], *(default(c.get(name)) for c in columns)]
        for name, field in every.items()
        if name not in inherited and "help" in field.metadata
    )
    return table(f"### {title}", ["Flag", "Meaning", *configs], rows)


def describe_flag(field: Field) -> str:
    choices = "|".join(getattr(field.type, "__members__", ()))
    return f"`{flag_name(field.name)}{choices and ' '}{choices}`"


def default(field: Field | None) -> str:
    if not field:
        return "–"
    return "" if field.default in (None, "") or field.default is False else f"`{field.default}`"


def sections() -> Iterator[str]:
    yield INTRODUCTION
    yield "## Flags of fairseq's commands\n"
    translation, parsing = TASKS["syntax_translation"], TASKS["constituency_parsing"]
    yield flags("`--task syntax_translation`", {"Default": translation}, TASKS["translation"])
    title = "`--task constituency_parsing`, `--task dependency_parsing`"
    yield flags(title, {"Default": parsing}, translation)
    criteria = CRITERION_DATACLASS_REGISTRY
    stock = criteria["label_smoothed_cross_entropy"]
    for criterion, base in (("syntax_cross_entropy", stock), ("tree_cross_entropy", None)):
        yield flags(f"`--criterion {criterion}`", {"Default": criteria[criterion]}, base)
    yield flags("`--optimizer grouped_adam`", {"Default": GroupedAdamConfig}, FairseqAdamConfig)
    title = "`--arch syntax_transformer`, `--arch syntax_transformer_small`"
    title += "\n\n`syntax_transformer` also takes every flag of fairseq's `transformer`."
    yield flags(title, {"Default": TaggerConfig})
    for family in FAMILIES:
        names = [f"{name}{size}" for name in family for size in ("", "_small")]
        names = [name for name in names if name in MODEL_DATACLASS_REGISTRY]
        presets = {f"`{name}`": MODEL_DATACLASS_REGISTRY[name] for name in names}
        yield flags(", ".join(f"`--arch {name}`" for name in family), presets)
    yield "## Our commands\n"
    yield from commands()


if __name__ == "__main__":
    print(*sections(), sep="\n", end="")
