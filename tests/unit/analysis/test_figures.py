"""What the analyses share: figures, tables, JSON and the output folder."""

import json
import os
import re
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest
from matplotlib import font_manager
from matplotlib.ft2font import FT2Font
from support.commands import spawn
from wcwidth import wcswidth

from fairseq_syntax.analysis.report import fonts
from fairseq_syntax.analysis.report.figures import add_legend, new_figure, save_figure, to_svg
from fairseq_syntax.analysis.report.outputs import Outputs
from fairseq_syntax.analysis.report.tables import format_table, to_json
from fairseq_syntax.errors import InputError


def labelled(*labels):
    with new_figure(2, 1, layout=None) as figure:
        axes = figure.subplots()
        axes.bar(labels, 1)
        axes.set_yticks([])
    return figure


def glyphs(svg):
    """The font and id of each glyph that is drawn."""
    return re.findall(r'href="#(\w[\w-]*)-([0-9a-f]+)"', svg)


@pytest.mark.parametrize(
    ("name", "magic"), [("a.pdf", b"%PDF"), ("a.svg", b"<svg"), ("a.PNG", b"\x89PNG")]
)
def test_the_suffix_picks_the_format(tmp_path, name, magic):
    before = matplotlib.rcParams["font.size"]
    save_figure(labelled("a"), tmp_path / name)
    assert (tmp_path / name).read_bytes().startswith(magic)
    assert matplotlib.rcParams["font.size"] == before


@pytest.mark.parametrize(("name", "message"), [("a.jpg", ".pdf, .svg or"), ("no/a.svg", "No such")])
def test_a_bad_path_is_explained(tmp_path, name, message):
    with pytest.raises(InputError, match=message):
        save_figure(labelled("a"), tmp_path / name)


@pytest.mark.parametrize("text", ["$x$", r"$\nonsense$", "<script>", "-->", "[a]{b}", "=1+1"])
def test_each_character_of_a_label_is_drawn(text):
    svg = to_svg(labelled(text))
    assert len(glyphs(svg)) == len(text)
    assert not [node for node in ElementTree.fromstring(svg).iter() if "script" in node.tag]


def test_control_characters_leave_the_svg_well_formed():
    assert ElementTree.fromstring(to_svg(labelled("a\x1b[1m"))).tag.endswith("svg")


def test_a_legend_keeps_a_leading_underscore():
    with new_figure() as figure:
        axes = figure.subplots()
        add_legend(axes, axes.plot([1, 2]), ["_old"])
    assert [text.get_text() for text in axes.get_legend().get_texts()] == ["_old"]


def test_cyrillic_and_chinese_are_letters(caplog):
    installed = (p for p in font_manager.findSystemFonts() if "Emoji" not in p)
    if not any(FT2Font(path).get_char_index(ord("中")) for path in installed):
        pytest.skip("no font for Chinese is installed")
    drawn = glyphs(to_svg(labelled("Яж中文")))
    assert len(set(drawn)) == 4
    assert not [font for font, _ in drawn if "LastResort" in font]
    assert not caplog.records


def test_a_missing_font_is_named_once(monkeypatch, caplog, recwarn):
    monkeypatch.setattr(font_manager, "findSystemFonts", list)
    monkeypatch.setattr(fonts, "_reported", set())
    for _ in range(2):
        to_svg(labelled("Я中文"))
    (message,) = caplog.messages
    assert "has 中 文," in message and "Noto Sans CJK" in message
    assert not recwarn


def test_a_table_keeps_text_and_aligns_wide_characters():
    rows = [["007", 1.0], ["1e3", None], ["中文", float("nan")], ["\x1b[2J\n\u202e", 10.256]]
    lines = format_table(["名", "x"], rows).split("\n")
    assert [line.split() for line in lines[2:]] == [
        ["007", "1.00"],
        ["1e3", "–"],
        ["中文", "–"],
        [r"\x1b[2J\n\u202e", "10.26"],
    ]
    assert len(set(map(wcswidth, lines))) == 1


def test_json_has_null_for_what_is_no_number():
    results = {"a": [np.float32("nan"), float("-inf")], "b": np.array([[1.5, np.nan]])}
    assert json.loads(to_json(results)) == {"a": [None, None], "b": [[1.5, None]]}


def test_output_is_utf8_in_any_locale(tmp_path):
    (tmp_path / "trees").write_text("(Я (NN 中))", encoding="utf-8")
    ascii_only = os.environ | {"PYTHONIOENCODING": "ascii"}
    assert "Я" in spawn("fairseq-syntax", "evalb", *[tmp_path / "trees"] * 2, env=ascii_only).stdout


def test_results_are_saved_in_a_new_folder(tmp_path):
    Outputs(False, tmp_path / "a/b", "svg").publish(["中"], "", lambda: {"x": labelled("a")})
    assert json.loads((tmp_path / "a/b/results.json").read_bytes()) == ["中"]
    assert (tmp_path / "a/b/x.svg").exists()


@pytest.mark.parametrize("folder", ["file", "file/inside"])
def test_a_bad_folder_is_refused_at_once(tmp_path, folder):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="file is not a folder"):
        Outputs(folder=tmp_path / folder)


def save(folder, texts, command="probe", **options):
    Outputs(False, folder, command=command, **options).publish([], "", texts=texts, earlier="x.")


def test_only_a_commands_own_files_are_replaced_or_removed(tmp_path):
    save(tmp_path, {"x1.txt": "old", "x2.txt": "old", "x3.txt": "old", "kept.txt": "old"})
    for name in ("x3.txt", "x4.txt"):
        (tmp_path / name).write_text("mine")
    save(tmp_path, {"x1.txt": "new"})
    found = {path.stem: path.read_text() for path in tmp_path.glob("*.txt")}
    assert found == {"x1": "new", "x3": "mine", "x4": "mine", "kept": "old"}
    save(tmp_path, {"kept.txt": "new"})
    assert (tmp_path / "kept.txt").read_text() == "new"


def test_a_run_that_would_replace_any_other_file_is_refused(tmp_path):
    save(tmp_path, {"edited": "old", "input": "old"})
    for name in ("edited", "foreign"):
        (tmp_path / name).write_text("mine")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for name in ("edited", "foreign", "input"):
        with pytest.raises(InputError, match=f"{name} would be replaced"):
            save(tmp_path, {name: "new"}, inputs=[tmp_path / "input"])
    with pytest.raises(InputError, match=r"results\.json would be replaced"):
        Outputs(folder=tmp_path, command="compare")
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
