"""What the analyses share: figures, tables, JSON and the output folder."""

import csv
import json
import os
import re
from argparse import Namespace
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest
from matplotlib import font_manager
from matplotlib.ft2font import FT2Font
from support.commands import spawn
from wcwidth import wcswidth

from fairseq_syntax.analysis.compare.paper import latex_text, to_csv
from fairseq_syntax.analysis.report import fonts
from fairseq_syntax.analysis.report.figures import new_figure, render, to_svg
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


def test_each_format_is_written_and_the_style_does_not_leak():
    before = matplotlib.rcParams["font.size"]
    starts = [render(labelled("a"), kind)[:4] for kind in ("pdf", "svg", "png")]
    assert starts == [b"%PDF", b"<svg", b"\x89PNG"] and matplotlib.rcParams["font.size"] == before


@pytest.mark.parametrize("text", ["$x$", r"$\nonsense$", "<script>", "-->", "[a]{b}", "=1+1"])
def test_each_character_of_a_label_is_drawn(text):
    svg = to_svg(labelled(text))
    assert len(glyphs(svg)) == len(text)
    assert not [node for node in ElementTree.fromstring(svg).iter() if "script" in node.tag]


def test_control_characters_leave_the_svg_well_formed():
    assert ElementTree.fromstring(to_svg(labelled("a\x1b[1m"))).tag.endswith("svg")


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


@pytest.mark.parametrize(
    ("text", "latex"),
    [
        ("[a] *b", "{[}a] {*}b"),
        ("a---b\n", r"a-{}-{}-b\textbackslash{}n"),
        ("^^5c~#$", r"\textasciicircum{}\textasciicircum{}5c\textasciitilde{}\#\$"),
        ("≤3–4 <", r"$\leq$3--4 \textless{}"),
    ],
)
def test_latex_prints_text_as_it_is(text, latex):
    assert latex_text(text) == latex


@pytest.mark.parametrize("name", ["=A1", "+1", "-1", "@SUM(A1)", " =A1", "＝A1", "007", '"=A1'])
def test_a_spreadsheet_takes_names_for_text_and_numbers_for_numbers(name):
    text = to_csv([{"name": name, "gain": -1.5}]).removeprefix("\ufeff")
    assert [*csv.reader(text.splitlines(), quoting=csv.QUOTE_NONNUMERIC)][1] == [f"'{name}", -1.5]


def test_json_has_null_for_what_is_no_number():
    results = {"a": [np.float32("nan"), float("-inf")], "b": np.array([[1.5, np.nan]])}
    assert json.loads(to_json(results)) == {"a": [None, None], "b": [[1.5, None]]}


def test_output_is_utf8_in_any_locale(tmp_path):
    (tmp_path / "trees").write_text("(Я (NN 中))", encoding="utf-8")
    ascii_only = os.environ | {"PYTHONIOENCODING": "ascii"}
    assert "Я" in spawn("fairseq-syntax", "evalb", *[tmp_path / "trees"] * 2, env=ascii_only).stdout


def save(folder, texts, figures=(), command="probe", inputs=()):
    outputs = Outputs(Namespace(json=False, output=folder, figure_format="svg"), command, inputs)
    outputs.publish(["中"], "", lambda: {name: labelled("a") for name in figures}, texts)


def test_only_a_commands_own_files_are_replaced_and_only_its_figures_removed(tmp_path):
    save(out := tmp_path / "new/out", {"again.txt": "old", "kept.txt": "old"}, ["gone", "edited"])
    for name in ("edited.svg", "foreign.svg"):
        (out / name).write_text("mine")
    save(out, {"again.txt": "new"})
    found = {path.stem: path.read_text() for path in out.glob("[!.r]*")}
    assert found == {"again": "new", "kept": "old", "edited": "mine", "foreign": "mine"}
    save(out, {"kept.txt": "new"})
    assert (out / "kept.txt").read_text() == "new"
    assert json.loads((out / "results.json").read_bytes()) == ["中"]


def test_a_run_that_would_replace_any_other_file_is_refused(tmp_path):
    save(tmp_path, {"edited": "old", "input": "old"})
    for name in ("edited", "foreign"):
        (tmp_path / name).write_text("mine")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for name in ("edited", "foreign", "input"):
        with pytest.raises(InputError, match=f"{name} would be replaced"):
            save(tmp_path, {name: "new"}, inputs=[tmp_path / "input"])
    with pytest.raises(InputError, match=r"results\.json would be replaced"):
        save(tmp_path, {}, command="compare")
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
