"""Tags, placeholders and links to the source, with every kind of model."""

import json
import random
import re
from xml.etree import ElementTree

import pytest
from support import released
from support.commands import TRANSFORMER, export, train, translate
from support.small_corpus import write

import fairseq_syntax
from fairseq_syntax import Graph, InputError

TAG = re.compile(r"<[^>]*>")
SHORT = {"beam": 2, "max_len_b": 25}
each_kind = pytest.mark.parametrize("folder", ["stock", "tagger", "tree"], indirect=True)


def with_tags(text, rng):
    """Random nestings, at any character."""
    parts, depth = [], 0
    for number, character in enumerate(text):
        while (draw := rng.random()) < 0.2:
            closes = draw < 0.08 and depth
            opens = not closes and draw < 0.17
            parts.append("</g>" if closes else f'<g id="{number}">' if opens else "<x/>")
            depth += opens - bool(closes)
        parts.append(character)
    return "".join(parts) + "</g>" * depth


def nesting(line):
    root = ElementTree.fromstring(f"<line>{line}</line>")
    return sorted(str((x.attrib, y.tag, y.attrib)) for x in root.iter() for y in x)


@each_kind
@pytest.mark.parametrize("markup", ["auto", "xml"])
def test_random_nestings_are_kept_and_change_no_word(model, sources, markup):
    rng, plain = random.Random(markup), [*sources, " ".join(sources[:3]), "12 34", " "]
    tagged = [f"<b>{with_tags(text, rng)}</b>" for text in plain]
    results = model.translate(tagged, markup=markup, **SHORT)
    for line, result, bare in zip(tagged, results, model.translate(plain, markup="xml", **SHORT)):
        assert nesting(result.text) == nesting(line) and result.text.startswith("<b>")
        assert (TAG.sub("", result.text), result.tree) == (bare.text, bare.tree)


@each_kind
def test_each_placeholder_comes_out_once_in_every_candidate(model, sources):
    held = ["{name}", "%1$d", "{{ a }}", "${x}", "https://a.de/b?c=1&d=2", "me@a.de", "%s", "%d"]
    line = "<b>{}</b> sieht {} Hunde {} mit {}, {}. Der Hund ({}) sieht {} und {}x!".format(*held)
    steering = [{"prefix": "{name} sees"}] if model.task.makes_trees else []
    results = model.nbest(line, 2, max_len_b=25)
    for options in ({}, {"constraints": ["{name}"]}, *steering):
        results.append(model.translate(line, **options, **SHORT))
    for result in results:
        assert [result.text.count(x) for x in held] == [1] * len(held), result.text
        assert result.text.index("%s") < result.text.index("%d")
        assert re.search("<b>.*{name}.*</b>", result.text)
        assert not result.tree or "{name}" in "".join(result.tree.words)


@each_kind
def test_tags_are_carried_to_a_given_translation_as_it_was_written(folder, model, tmp_path):
    line = "<i>Obama</i> sieht <b title='o\u0308>'>{n} 2,600</b> &amp; Merkel.<br>"
    given = "Obama  SEES {n} 2,600 & <u>Merkel</u> <3 ."
    expected = "<i>Obama</i>  SEES <b title='o\u0308>'>{n} 2,600</b> &amp; Merkel &lt;3 .<br>"
    assert model.translate(line, translation=given).text == expected
    files = write(tmp_path / "de", [line]), "--translations", write(tmp_path / "en", [given])
    assert translate(folder, *files) == (f"{expected}\n", 0)


@each_kind
def test_a_models_words_never_become_tags(model):
    result = model.translate("<b>Hund</b>", unkpen=-99, beam=1, max_len_b=3)
    assert TAG.findall(result.text) == ["<b>", "</b>"] and "&lt;unk&gt;" in result.text


@each_kind
def test_words_point_into_both_texts_whatever_their_batch(model, sources):
    first = "Der gro\u0308ße <b>Hund</b> sieht {name}."
    line = f"{first} {sources[1]}"
    result, _ = model.translate([line, sources[0] * 2], print_alignment=True, **SHORT)
    alone = model.translate(line, print_alignment=True, **SHORT)
    assert [x.source for x in result.words] == [x.source for x in alone.words]
    for word in result.words:
        assert TAG.sub("", result.text[word.start : word.end]).replace(" ", "") == word.words[0]
    (name,) = (word for word in result.words if "{" in word.words[0])
    assert "{name}" in line[slice(*name.source)]
    assert result.words[0].source[1] <= len(first) < result.words[-1].source[0]
    assert {j for _, j in result.alignment} == {*range(len(result.text.split()))}


def test_an_aligner_links_the_same_words_in_any_script(model, bert, sources):
    words = sources[0].split()
    line = f"{words[0]} <b>{words[1]}</b> {' '.join(words[2:])}"
    assert model.translate(line, translation=sources[0], aligner=bert).text == line
    line = "猫头鹰<b>醒了</b>。"
    result = model.translate(line, translation="醒了猫头鹰。", print_alignment=True)
    assert result.text == "<b>醒了</b>猫头鹰。"


def test_a_parse_keeps_placeholders_that_are_whole_words(v1):
    model = fairseq_syntax.load(v1 / "sgbd")
    parses = [Graph.chain(["Hund", "{name}"]), Graph.chain(["<b>", "Hund", "</b>"])]
    kept, refused = model.translate(parses, print_alignment=True, **SHORT)
    assert kept.text.count("{name}") == 1 and "whole words" in refused.problem


def test_the_command_gives_phrases_and_marks_a_malformed_line(tree_model, sources, tmp_path):
    source = write(tmp_path / "in", [f'<g id="o\u0308">{sources[0]}</g>', "<g>Hund", "<x/>"])
    output, status = translate(tree_model, source, "--markup xml --format json --print-alignment")
    good, bad, bare = map(json.loads, output.splitlines())
    assert status == 3 and "not well-formed" in bad["problem"] and bare["text"] == "<x/>"
    top = good["phrases"][0]
    assert good["text"] == f'<g id="o\u0308">{good["text"][top["start"] : top["end"]]}</g>'
    assert [x for kind, n in top["children"] for x in good[kind][n]["words"]] == top["words"]
    assert top["source"][0] >= len('<g id="o\u0308">')
    with pytest.raises(InputError, match="markup must be"):
        fairseq_syntax.load(tree_model).translate("Hund", markup="html")


@pytest.mark.parametrize(
    "arch", ["lstm --encoder-embed-dim 8 --decoder-embed-dim 8", "transformer"]
)
def test_padding_changes_no_link(tree_data, sources, tmp_path, arch):
    """fairseq's LSTM moves its padding, and this Transformer has a lower layer."""
    flags = f"{TRANSFORMER} --decoder-layers 2" if arch == "transformer" else f"--arch {arch}"
    checkpoint = train(tree_data, tmp_path, flags, "--max-update 1 --disable-validation")
    model = fairseq_syntax.load(export(checkpoint, tree_data, tmp_path / "model"))
    texts = ["Der Hund", max(sources, key=len)]
    for options in (SHORT, {"translation": "The dog sees a cat."}):
        alone, (padded, _) = (
            model.translate(x, print_alignment=True, **options) for x in (texts[0], texts)
        )
        assert padded.alignment == alone.alignment and alone.alignment
        assert [x.source for x in padded.words] == [x.source for x in alone.words]


def test_a_line_with_placeholders_has_a_root_for_each_sentence(tmp_path):
    model = fairseq_syntax.load(released.unpack(tmp_path, "v2-headed") / "seq2drnn_sync")
    result = model.translate("Der <b>Hund</b> sieht {a}. Die Katze sieht {b}.", **SHORT)
    assert result.graph.heads.count(0) == 2 and result.graph.text == TAG.sub("", result.text)
    assert ["{a}" in x.graph.text for x in result.sentences] == [True, False]
