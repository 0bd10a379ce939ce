"""Imports point down: each part of the package uses only the parts listed after it."""

import ast
import re
from importlib.util import resolve_name
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[2] / "fairseq_syntax"
PARTS = """
    cli
    experiment
    analysis
    hub
    tasks
    scoring
    training
    models
    generation
    modules
    preprocessing
    data
    parsers
    metrics
    text
    syntax
    compat
    bert_positions
    device
    io
    errors
""".split()  # noqa: SIM905
DOTTED = r"fairseq_syntax(\.\w+)+"
# The package's own __init__ is the public face of them all.
FILES = [path for path in sorted(PACKAGE.rglob("*.py")) if path != PACKAGE / "__init__.py"]


def part_of(path):
    return path.relative_to(PACKAGE).parts[0].removesuffix(".py")


def imports(source, package):
    """The line and full name of all that `source` imports, in functions and by strings too."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from ((node.lineno, alias.name) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from ((node.lineno, f"{module}.{alias.name}") for alias in node.names)
        elif isinstance(node, ast.Constant) and re.fullmatch(DOTTED, str(node.value)):
            yield node.lineno, node.value


def imports_of(path):
    return imports(path.read_bytes(), ".".join(path.parent.relative_to(PACKAGE.parent).parts))


def upward(found, part):
    above = [["fairseq_syntax", name] for name in PARTS[: PARTS.index(part)]]
    return [(line, name) for line, name in found if name.split(".")[:2] in above]


def test_every_part_has_its_place():
    assert {part_of(path) for path in FILES} == set(PARTS)


def test_imports_point_down():
    faults = [
        f"{path}:{line} imports {name}"
        for path in FILES
        if part_of(path) in PARTS
        for line, name in upward(imports_of(path), part_of(path))
    ]
    assert not faults


def test_only_the_commands_and_analyses_use_the_packages_own_functions():
    """`load` and `register` import everything."""
    users = {part_of(p) for p in FILES for _, name in imports_of(p) if name == "fairseq_syntax"}
    assert users <= {"cli", "analysis"}


def test_no_task_or_model_is_hidden_behind_any():
    hidden = [
        f"{path}:{node.lineno}"
        for path in FILES
        if part_of(path) != "parsers"  # There `model` is a library's.
        for node in ast.walk(ast.parse(path.read_bytes()))
        if isinstance(node, ast.arg) and node.arg in ("task", "model", "bert", "translator")
        if ast.unparse(node.annotation) == "Any"
    ]
    assert not hidden


def test_trees_and_graphs_need_no_torch():
    names = {name for path in FILES if part_of(path) == "syntax" for _, name in imports_of(path)}
    assert not {name.split(".")[0] for name in names} & {"torch", "fairseq", "transformers"}


@pytest.mark.parametrize(
    "source",
    [
        "import fairseq_syntax.tasks.config",
        "from fairseq_syntax import hub",
        "from ..models import sgb",
        "import_module('fairseq_syntax.hub.export.model_folder')",
        "def f():\n    from fairseq_syntax.cli import main",
    ],
)
def test_an_upward_import_is_found_however_it_is_written(source):
    assert upward(imports(source, "fairseq_syntax.data"), "data")
