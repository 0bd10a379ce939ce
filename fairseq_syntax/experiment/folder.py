"""An experiment's folder, which records what it was begun with, and the commands that were run."""

import hashlib
import json
from argparse import Namespace
from pathlib import Path
from typing import Any

from fairseq_syntax.errors import InputError
from fairseq_syntax.experiment.plan import Plan, quote
from fairseq_syntax.io.lines import read_exact_lines
from fairseq_syntax.io.writing import whole_file

RECORD = "experiment.json"
_OURS = "text", "data", "runs", "logs", "commands.sh", "choices.json", "results.json", "report.html"


def describe(args: Namespace, plan: Plan) -> dict[str, Any]:
    """All that the data and the trained models depend on, under names that the user knows."""
    inputs = plan.inputs
    data = {
        "--source-lang": args.source_lang,
        "--target-lang": args.target_lang,
        "the baseline of --systems": plan.systems[0].arch,
        "--bert": args.bert,
        "--vocab-size": args.vocab_size,
        **{f"the kind of parses for {x}": kind for x, kind in inputs.kinds.items()},
        **{f"the file for {name}": _digest(path) for name, path in inputs.given.items()},
        **{f"the parser for {x}": parser.to_json() for x, (_, parser) in inputs.to_parse.items()},
    }
    training = {"--size": args.size, "--max-epoch": args.max_epoch, "--batch-size": args.batch_size}
    training["the flags after --"] = quote(*args.flags)
    return {"data": data, "training": training}


def check_unchanged(folder: Path, record: dict[str, Any]) -> None:
    """A setting is fixed once something has been made with it."""
    if not (folder / RECORD).exists():
        if name := next((name for name in _OURS if (folder / name).exists()), None):
            raise InputError(f"{folder / name} is not an experiment's; give -o another folder")
        return
    earlier = json.loads((folder / RECORD).read_bytes())
    trained = [*folder.glob("runs/*/*/*/*.pt"), *folder.glob("runs/*/*/*/*.done")]
    for part, made in (("data", [*folder.glob("logs/*.done")]), ("training", trained)):
        old, new = earlier[part], record[part]
        for name in old | new:
            if old.get(name) != new.get(name) and made:
                raise InputError(
                    f"{name} has changed since {folder} was begun, from {old.get(name) or 'none'} "
                    f"to {new.get(name) or 'none'}; change it back, or give -o another folder"
                )


def check_rates(folder: Path, plan: Plan) -> None:
    """Rates may be added, but a system is still chosen from all that it was trained with."""
    for system in plan.systems:
        saved = folder.glob(f"runs/{system.name}/lr-*/*/*.pt")
        tried = {path.parents[1].name.removeprefix("lr-") for path in saved}
        if dropped := sorted(tried - {*plan.rates(system)}):
            raise InputError(f"{system.name} has runs in {folder}; add {quote(*dropped)} to --lr")


def save_json(path: Path, content: object) -> None:
    with whole_file(path) as file:
        file.write(json.dumps(content, indent=2).encode() + b"\n")


def record_command(folder: Path, command: str) -> None:
    """Add it to commands.sh, unless an earlier attempt did."""
    with (folder / "commands.sh").open("a+", encoding="utf-8", errors="surrogateescape") as file:
        file.seek(0)
        if f"{command}\n" not in file.readlines():
            file.write(f"{command}\n")


def _digest(path: Path) -> str:
    digest = hashlib.sha256()
    for line in read_exact_lines(path):
        digest.update(line.encode() + b"\n")
    return f"text with the checksum {digest.hexdigest()[:16]}"
