"""Show the versions, the repairs in force and the --user-dir, and how to mend what is wrong."""

import argparse
import os
import platform
import re
import sys
from collections.abc import Iterator
from importlib import import_module, metadata
from pathlib import Path

import fairseq_syntax
from fairseq_syntax.cli.arguments import keep_fairseq_quiet

_PACKAGE = Path(fairseq_syntax.__file__).parent
_PARSERS = ("stanza", "hanlp", "spacy")
_OFF_SWITCH = "FAIRSEQ_SYNTAX_NO_STARTUP_HOOK"
_REBUILD = "pip install --no-deps --force-reinstall --no-cache-dir fairseq==0.12.2"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--user-dir", action="store_true", help="print that path and nothing else")


def run(args: argparse.Namespace) -> None:
    if args.user_dir:
        print(_PACKAGE)
        return
    keep_fairseq_quiet()
    required = ["fairseq-syntax", "fairseq", *_requirements()]
    _show("Versions", [_row("Python", platform.python_version()), *_versions(required)])
    _show("Parsers, needed only to parse raw text", list(_parsers()))
    _show("--user-dir", list(_user_dirs()))
    # Each check assumes that those before it have passed.
    problems = list(_missing(required)) or list(_torch_problems()) or list(_fairseq_problems())
    if not problems:
        _show("Repairs in force", list(_repairs()))
        problems = list(_transformers_problems())
    _show("Problems", problems or ["none"])
    if problems:
        sys.exit(1)


def _show(title: str, lines: list[str]) -> None:
    print(title, *lines, sep="\n  ", flush=True)  # A broken library may crash the next import.


def _row(name: str, value: str) -> str:
    return f"{name:<21} {value}"


def _version(package: str) -> str | None:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None


def _requirements() -> list[str]:
    declared = metadata.requires("fairseq-syntax") if _version("fairseq-syntax") else None
    return [re.split(r"[^\w.-]", line)[0] for line in declared or [] if "extra ==" not in line]


def _versions(packages: list[str]) -> Iterator[str]:
    for package in packages:
        yield _row(package, _version(package) or "missing")


def _parsers() -> Iterator[str]:
    for parser in _PARSERS:
        advice = f'missing; in the checkout, pip install ".[{parser}]"'
        yield _row(parser, _version(parser) or advice)


def _user_dirs() -> Iterator[str]:
    yield str(_PACKAGE)
    if (_PACKAGE.parent / "fairseq").is_dir():
        yield f"or just {_PACKAGE.name}, from any folder"


def _repairs() -> Iterator[str]:
    if sys.version_info >= (3, 11) and _has_hook() and not os.environ.get(_OFF_SWITCH):
        yield "the start-up hook lets this Python import fairseq"
    from fairseq_syntax.compat import apply_repairs

    yield from apply_repairs()


def _has_hook() -> bool:
    return "fairseq_syntax_startup" in sys.modules


def _missing(required: list[str]) -> Iterator[str]:
    commands = {
        "fairseq-syntax": "in the checkout, pip install .",
        "fairseq": "pip install --no-deps fairseq==0.12.2",
    }
    for package in required:
        if not _version(package):
            yield f"{package} is missing: {commands.get(package, f'pip install {package}')}"


def _torch_problems() -> Iterator[str]:
    try:
        torch = import_module("torch")
    except Exception as error:
        yield f"torch cannot be imported ({error!r}): pip install --force-reinstall torch"
        return
    try:
        torch.zeros(1).numpy()
    except RuntimeError:
        yield 'this torch was built for an older numpy: pip install "numpy<2"'
    if torch.__version__ < "2.6":
        yield 'an older torch can run code from a checkpoint: pip install "torch>=2.6"'


def _fairseq_problems() -> Iterator[str]:
    if not metadata.version("fairseq").startswith(("0.12.2", "0.12.3")):
        yield f"fairseq must be 0.12.2 or 0.12.3: {_REBUILD}"
        return
    try:
        import_module("fairseq.data.data_utils_fast")  # It is compiled, and loaded only to batch.
        fairseq_syntax.register()
    except Exception as error:
        yield f"fairseq cannot be used ({error!r}): {_remedy(error)}"


def _remedy(error: Exception) -> str:
    if "mutable default" not in str(error):
        return _REBUILD
    if os.environ.get(_OFF_SWITCH):
        return f"unset {_OFF_SWITCH}"
    return "the start-up hook has not run; install fairseq-syntax with pip, without --target"


def _transformers_problems() -> Iterator[str]:
    """transformers declares no bound on torch, and turns its models off where it is too old."""
    try:
        import_module("transformers").BertModel.config_class  # noqa: B018
    except Exception as error:
        cause = str(error).strip().partition("\n")[0]
        yield f"transformers cannot build a BERT ({cause}): pip install --upgrade torch"
