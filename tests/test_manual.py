"""The manual against the code."""

import re
import runpy

import pytest
from commands import REPOSITORY
from fairseq.models import MODEL_REGISTRY

from fairseq_syntax.models.syntax_model import SyntaxModel

PAGES = [
    REPOSITORY / "README.md",
    *REPOSITORY.glob("docs/*.md"),
    *REPOSITORY.glob("examples/*/*.md"),
]


def test_the_reference_is_current_and_lists_every_preset():
    sections = runpy.run_path(str(REPOSITORY / "scripts/reference.py"))["sections"]
    page = (REPOSITORY / "docs/reference.md").read_text("utf-8")
    assert page == "\n".join(sections()), "run: python scripts/reference.py > docs/reference.md"
    presets = [name for name, model in MODEL_REGISTRY.items() if issubclass(model, SyntaxModel)]
    assert presets and [name for name in presets if f"`{name}`" not in page] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(REPOSITORY)))
def test_links_lead_to_files_and_headings(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
