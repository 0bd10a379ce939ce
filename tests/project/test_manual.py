"""The manual against the code."""

import re
import runpy

import pytest
from fairseq.models import MODEL_REGISTRY
from support.commands import REPOSITORY, TRAINING, spawn

from fairseq_syntax.models.syntax_model import SyntaxModel

PAGES = [
    REPOSITORY / "README.md",
    REPOSITORY / "CHANGELOG.md",
    *REPOSITORY.glob("docs/*.md"),
    *REPOSITORY.glob("examples/**/*.md"),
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


def test_the_example_of_a_new_encoder_trains(tree_data, tmp_path):
    page = (REPOSITORY / "docs/architecture.md").read_text("utf-8")
    text = re.findall("```python\n(.*?)```", page, re.S)[0]
    (tmp_path / "my_models").mkdir(parents=True)
    (tmp_path / "my_models/__init__.py").write_text(text)
    flags = "--user-dir my_models --arch bag_seq2drnn --task syntax_translation"
    brief = "--criterion tree_cross_entropy --max-update 1"
    done = spawn("fairseq-train", tree_data, flags, brief, TRAINING, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert "BagEncoder" in done.stdout + done.stderr
