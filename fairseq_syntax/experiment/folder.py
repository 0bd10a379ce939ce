"""An experiment's folder, which records what it was begun with, and the commands that were run."""

import hashlib
import json
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from fairseq_syntax.errors import InputError
from fairseq_syntax.experiment.inputs import Inputs
from fairseq_syntax.experiment.settings import Settings
from fairseq_syntax.io.lines import read_exact_lines
from fairseq_syntax.io.writing import claim, whole_file

_RECORD, _COMMANDS = "experiment.json", "commands.sh"
_OURS = "text", "data", "runs", "logs", _COMMANDS, "choices.json", "results.json", "report.html"


def describe(s: Settings, inputs: Inputs) -> dict[str, Any]:
    """All that the data and the trained models depend on, under names that the user knows."""
    data = {
        "--source-lang": s.source_lang,
        "--target-lang": s.target_lang,
        "the baseline of --systems": s.baseline,
        "--bert": s.bert,
        "--vocab-size": s.vocab_size,
        **{f"the kind of parses for {x}": kind for x, kind in inputs.kinds.items()},
        **{f"the file for {name}": _digest(path) for name, path in inputs.given.items()},
        **{f"the parser for {x}": parser.to_json() for x, (_, parser) in inputs.to_parse.items()},
    }
    training = {
        "--size": s.size,
        "--max-epoch": s.max_epoch,
        "--batch-size": s.batch_size,
        "the flags after --": shlex.join(s.train_flags),
        **{f"--lr {rate:g}": "tried" for rate in s.lr},
    }
    return {"data": data, "training": training}


def check_unchanged(folder: Path, record: dict[str, Any]) -> None:
    """A setting is fixed once something has been made with it. Further rates may be added."""
    if not (path := folder / _RECORD).exists():
        if name := next((name for name in _OURS if (folder / name).exists()), None):
            raise InputError(f"{folder / name} is not an experiment's; give -o another folder")
        return
    try:
        earlier = json.loads(path.read_bytes())
    except ValueError as error:
        raise InputError(f"{path} is damaged: {error}") from None
    for part, made in (("data", "logs/p*.done"), ("training", "runs/*/*/*/*.pt")):
        old, new = earlier[part], record[part]
        for name in old | new if part == "data" else old:
            if old.get(name) != new.get(name) and any(folder.glob(made)):
                raise InputError(
                    f"{name} has changed since {folder} was begun, from {old.get(name) or 'none'} "
                    f"to {new.get(name) or 'none'}; change it back, or give -o another folder"
                )


@contextmanager
def claimed(folder: Path, record: dict[str, Any]) -> Iterator[None]:
    """Keep any other command out of the folder, and save the record there."""
    check_unchanged(folder, record)
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / ".lock").open("ab") as lock:
        claim(lock, folder)
        save_json(folder / _RECORD, record)
        for link in filter(Path.is_symlink, folder.glob("text/*")):
            link.unlink()  # The user's files may have moved, and no parse may go through a link.
        yield


def save_json(path: Path, content: object) -> None:
    with whole_file(path) as file:
        file.write(json.dumps(content, indent=2).encode() + b"\n")


def record_command(folder: Path, command: str) -> None:
    """Add it to commands.sh, unless an earlier attempt did."""
    with (folder / _COMMANDS).open("a+", encoding="utf-8", errors="surrogateescape") as file:
        file.seek(0)
        if f"{command}\n" not in file.readlines():
            file.write(f"{command}\n")


def _digest(path: Path) -> str:
    digest = hashlib.sha256()
    for line in read_exact_lines(path):
        digest.update(line.encode() + b"\n")
    return f"text with the checksum {digest.hexdigest()[:16]}"
