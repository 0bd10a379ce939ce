"""The SVG that a notebook shows for a tree."""

import random
from itertools import pairwise
from xml.etree import ElementTree

import pytest

from fairseq_syntax.syntax.brackets import parse_tree
from fairseq_syntax.syntax.drawing import cells
from fairseq_syntax.syntax.tree import Node, Tree

SVG = "{http://www.w3.org/2000/svg}"


def drawn(tree):
    """The picture, and its labels as (text, x, y)."""
    root = ElementTree.fromstring(tree._repr_svg_().encode())
    return root, [(t.text, float(t.get("x")), float(t.get("y"))) for t in root.iter(f"{SVG}text")]


def test_a_phrase_stands_over_its_children_and_a_tag_over_its_word():
    root, labels = drawn(parse_tree("(S (NNS Mice) (VP (VBP eat) (NN cheese)))"))
    x, y = ({label[0]: label[axis] for label in labels} for axis in (1, 2))
    assert x["Mice"] == x["NNS"] < x["S"] == x["ROOT"] < x["VP"] == (x["eat"] + x["cheese"]) / 2
    assert y["ROOT"] < y["S"] < y["VP"] < y["NNS"] < y["Mice"] == y["cheese"]
    assert len(root.findall(f"{SVG}path")) == 5


@pytest.mark.parametrize("seed", range(20))
def test_labels_neither_overlap_nor_leave_the_picture(seed):
    rng, nodes, depth = random.Random(seed), [], 1
    for _ in range(30):
        label = rng.choice(["N", "A-VERY-LONG-LABEL"])
        word = rng.choice([None, None, "a", "собака", "一只黑色的小狗在草地上跑"])
        nodes.append(Node(depth, label, word))
        depth = rng.randint(1, depth) if word else depth + 1
    root, labels = drawn(Tree.pruned(nodes))
    rows = {}
    for text, x, y in labels:
        half = sum(13 if ord(c) > 0x3000 else 7.9 for c in text) / 2
        rows.setdefault(y, []).extend([x - half, x + half])
    for sides in rows.values():
        assert all(a < b for a, b in pairwise([0, *sides, float(root.get("width"))]))


def test_any_word_stays_text_in_valid_xml():
    words = ["<script>alert(1)</script>", "$x$", "=1+1", "&amp;", "]]>", "(\"')", "狗"]
    root, labels = drawn(Tree.flat([*words, "a\x00\x1b\ud800\uffff"]))
    assert [text for text, _, _ in labels[3::2]] == [*words, "a" + "\ufffd" * 4]
    assert {element.tag.removeprefix(SVG) for element in root} == {"rect", "path", "text"}
    assert [cells(text) for text in ("dog", "小狗", "e\u0301")] == [3, 4, 1]


def test_an_empty_tree_and_one_deeper_than_pythons_stack():
    assert [label[0] for label in drawn(Tree())[1]] == ["ROOT"]
    deep = Tree((*(Node(depth, "S") for depth in range(1, 3000)), Node(3000, "NN", "end")))
    assert len(drawn(deep)[1]) == 3002
