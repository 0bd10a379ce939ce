"""docs/api.md and `__all__` name the same things, and those exist."""

import pkgutil
import re
from importlib import import_module

import pytest
from commands import REPOSITORY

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
