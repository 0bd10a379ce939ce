"""docs/api.md and `__all__` name the same things, and those exist."""

import pkgutil
import re
from importlib import import_module

import pytest
from support.commands import REPOSITORY

import fairseq_syntax

SECTIONS = (REPOSITORY / "docs/api.md").read_text(encoding="utf-8").split("\n## ")[1:]


@pytest.mark.parametrize("section", SECTIONS, ids=lambda text: text.partition("\n")[0])
def test_the_documented_names_are_the_public_ones(section):
    names = re.findall(r"^\| `([\w.]+)` \|", section, re.MULTILINE)
    if package := re.match(r"`(.+)`\n", section):
        assert sorted(names) == sorted(import_module(package[1]).__all__)
        names = [f"{package[1]}.{name}" for name in names]
    assert names and all(callable(pkgutil.resolve_name(name)) for name in names)


def test_any_other_name_is_missing_as_usual():
    assert not hasattr(fairseq_syntax, "Forest")


def test_the_readers_take_a_files_name_as_a_string(tmp_path):
    (tmp_path / "trees").write_text("(S (UH Hi))\n")
    (tmp_path / "graphs").write_text("1\tHi\t_\tINTJ\t_\t_\t0\troot\t_\t_\n")
    for read, name in (fairseq_syntax.read_trees, "trees"), (fairseq_syntax.read_graphs, "graphs"):
        assert [[*parse.words] for parse in read(str(tmp_path / name))] == [["Hi"]]
