"""The wheel that pip builds from our sdist."""

import shutil
import subprocess
import sys
import zipfile
from email import message_from_bytes
from pathlib import Path

import pytest
from packaging.requirements import Requirement

REPOSITORY = Path(__file__).parents[2]
FILES = ("setup.py", "pyproject.toml", "MANIFEST.in", "README.md", "fairseq_syntax_startup.py")


def build(kind, folder):
    code = f"from setuptools import build_meta; build_meta.build_{kind}('dist')"
    subprocess.run([sys.executable, "-c", code], cwd=folder, check=True)
    return next((folder / "dist").iterdir())


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    source, unpacked = tmp_path_factory.mktemp("source"), tmp_path_factory.mktemp("unpacked")
    shutil.copytree(REPOSITORY / "fairseq_syntax", source / "fairseq_syntax")
    for name in FILES:
        shutil.copy(REPOSITORY / name, source)
    shutil.unpack_archive(build("sdist", source), unpacked)
    with zipfile.ZipFile(build("wheel", next(unpacked.iterdir()))) as wheel:
        yield wheel


def test_it_holds_every_file_of_the_package_and_the_startup_hook(wheel):
    files = {
        path.relative_to(REPOSITORY).as_posix()
        for path in (REPOSITORY / "fairseq_syntax").rglob("*.*")
        if path.suffix != ".pyc" and not path.name.startswith(".")
    }
    hook = {"fairseq_syntax_startup.py", "fairseq_syntax_startup.pth"}
    assert {name for name in wheel.namelist() if ".dist-info/" not in name} == files | hook


def test_it_leaves_fairseq_and_its_pins_to_the_user(wheel):
    """Requiring fairseq would stop pip 24.1, and a narrow range would replace a working one's."""
    name = next(name for name in wheel.namelist() if name.endswith("/METADATA"))
    lines = message_from_bytes(wheel.read(name)).get_all("Requires-Dist")
    ranges = {need.name: need.specifier for need in map(Requirement, lines)}
    assert "fairseq" not in ranges
    assert all(version in ranges["omegaconf"] for version in ("2.0.5", "2.3.0"))
    assert all(version in ranges["hydra-core"] for version in ("1.0.7", "1.3.2"))
    assert 'transformers>=4.48; extra == "hanlp"' in lines  # HanLP's English model needs it.
