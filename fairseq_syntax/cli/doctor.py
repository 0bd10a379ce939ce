"""Show the versions, the repairs in force and the --user-dir, and how to mend what is wrong."""

import argparse
import os
import platform
import re
import sys
from importlib import import_module, metadata
from pathlib import Path

import fairseq_syntax
from fairseq_syntax.cli.arguments import keep_fairseq_quiet

_PACKAGE = Path(fairseq_syntax.__file__).parent
_PARSERS = ("stanza", "hanlp", "spacy")
_OFF_SWITCH = "FAIRSEQ_SYNTAX_NO_STARTUP_HOOK"
_INSTALL = {
    "fairseq-syntax": "in the checkout, pip install .",
    "fairseq": "pip install --no-deps fairseq==0.12.2",
}
_REBUILD = "pip install --no-deps --force-reinstall --no-cache-dir fairseq==0.12.2"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--user-dir", action="store_true", help="print that path and nothing else")


def run(args: argparse.Namespace) -> None:
    if args.user_dir:
        print(_PACKAGE)
        return
    keep_fairseq_quiet()
    required = {name: _version(name) for name in ("fairseq-syntax", "fairseq", *_requirements())}
    versions = {"Python": platform.python_version()} | required
    _show("Versions", [f"{name:<21} {version or 'missing'}" for name, version in versions.items()])
    advice = 'missing; in the checkout, pip install ".[{}]"'
    parsers = [f"{name:<21} {_version(name) or advice.format(name)}" for name in _PARSERS]
    _show("Parsers, needed only to parse raw text", parsers)
    _show("--user-dir", [str(_PACKAGE)])
    missing = [name for name, version in required.items() if not version]
    problems = [f"{n} is missing: {_INSTALL.get(n, f'pip install {n}')}" for n in missing]
    # Each check assumes that those before it have passed.
    if not problems and (problem := _torch_problem() or _fairseq_problem() or _bert_problem()):
        problems.append(problem)
    if not problems:
        from fairseq_syntax.compat import apply_repairs

        repairs = [*apply_repairs()]
        if sys.version_info >= (3, 11) and "fairseq_syntax_startup" in sys.modules:
            repairs.insert(0, "the start-up hook lets this Python import fairseq")
        _show("Repairs in force", repairs)
    _show("Problems", problems or ["none"])
    if problems:
        sys.exit(1)


def _show(title: str, lines: list[str]) -> None:
    print(title, *lines, sep="\n  ", flush=True)  # A broken library may crash the next import.


def _version(package: str) -> str | None:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None


def _requirements() -> list[str]:
    declared = metadata.requires("fairseq-syntax") if _version("fairseq-syntax") else None
    return [re.split(r"[^\w.-]", line)[0] for line in declared or [] if "extra ==" not in line]


def _torch_problem() -> str | None:
    try:
        torch = import_module("torch")
    except Exception as error:
        return f"torch cannot be imported ({error!r}): pip install --force-reinstall torch"
    try:
        torch.zeros(1).numpy()
    except RuntimeError:
        return 'this torch was built for an older numpy: pip install "numpy<2"'
    if torch.__version__ < "2.6":
        return 'an older torch can run code from a checkpoint: pip install "torch>=2.6"'
    return None


def _fairseq_problem() -> str | None:
    if not metadata.version("fairseq").startswith(("0.12.2", "0.12.3")):
        return f"fairseq must be 0.12.2 or 0.12.3: {_REBUILD}"
    try:
        import_module("fairseq.data.data_utils_fast")  # It is compiled, and loaded only to batch.
        fairseq_syntax.register()
    except Exception as error:
        return f"fairseq cannot be used ({error!r}): {_remedy(error)}"
    return None


def _remedy(error: Exception) -> str:
    if "mutable default" not in str(error):
        return _REBUILD
    if os.environ.get(_OFF_SWITCH):
        return f"unset {_OFF_SWITCH}"
    return "the start-up hook has not run; install fairseq-syntax with pip, without --target"


def _bert_problem() -> str | None:
    """transformers declares no bound on torch, and turns its models off where it is too old."""
    try:
        import_module("transformers").BertModel.config_class  # noqa: B018
    except Exception as error:
        cause = str(error).strip().partition("\n")[0]
        return f"transformers cannot build a BERT ({cause}): pip install --upgrade torch"
    return None
