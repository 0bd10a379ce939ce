"""What counts as markup, how spans are projected, and how a tree is walked."""

import pickle
from itertools import combinations, count

import nltk
import numpy as np
import pytest

from fairseq_syntax import InputError, Tree, parse_tree
from fairseq_syntax.hub import Translation, paragraphs
from fairseq_syntax.hub.links import projection
from fairseq_syntax.hub.links.projection import Links, Projection, Words
from fairseq_syntax.hub.markup.placeholders import settle
from fairseq_syntax.hub.markup.reading import MAX_MARKUP, read_line
from fairseq_syntax.hub.markup.writing import finish
from fairseq_syntax.hub.offsets import locate
from fairseq_syntax.syntax.tree import Node


def read(line, markup="auto"):
    return read_line(line, markup, map(str, count(21)))


@pytest.mark.parametrize(
    "line",
    [
        *("a < b", "a<b and c>d", "I <3 you -> ok </3 >", "50% of 5%ige 10%-Grenze, 3 %.", "x<y"),
        *("AT&amp;T", "{ a, b }", "@name", "www. and http://", "<![if x]>", "1 <= 2 >= 1"),
    ],
)
def test_prose_is_text(line):
    assert (read(line).text, read(line).has_markup) == (line, False)


@pytest.mark.parametrize(
    ("line", "text", "placeholders"),
    [
        ("{a}{b} at %d:%02d, {} %(n)s", "21 at 22, 23 24", ["{a}{b}", "%d:%02d", "{}", "%(n)s"]),
        ("%.1f%% or 50%% in 5%d {n}x", "21 or 22 in 5 23 24 x", ["%.1f%%", "50%%", "%d", "{n}"]),
        ("(http://a.de/b_(c)), a.b@c.de.", "(21), 22.", ["http://a.de/b_(c)", "a.b@c.de"]),
        ("见www.a.cn。", "见21。", ["www.a.cn"]),
        ("<b>Map<K, List<V>></b> <Enter>", "21 22", ["Map<K, List<V>>", "<Enter>"]),
        ('<a b="{c}>">www.a.de?x&amp;y&gt;</a>', "21>", ["www.a.de?x&amp;y"]),
        ("a<br>b<p>c&nbsp;&auml;<!-- > --><script>a<b</script><img alt>", "a b c ä", []),
    ],
)
def test_the_model_reads_text_and_stand_ins(line, text, placeholders):
    assert (read(line).text, [*read(line).placeholders.values()]) == (text, placeholders)
    assert read(line, "off").text == line


@pytest.mark.parametrize(
    ("line", "kinds"),
    [("<b>a<i>b</b>c</i>", "...."), ("<B>a<br><i>b</b></p>", "(..)."), ("<n><n>a</n></n>", "(())")],
)
def test_only_tags_that_nest_are_pairs(line, kinds):
    assert (
        "".join("(" if x.opens else ")" if x.closes else "." for _, x in read(line).tags) == kinds
    )


@pytest.mark.parametrize(
    ("line", "markup", "message"),
    [
        ('<!DOCTYPE a [<!ENTITY b SYSTEM "c">]>&b;', "xml", "not well-formed"),
        ("a</line><line>b", "xml", "not well-formed"),
        ("<![CDATA[a]]>", "xml", "CDATA"),
        ("{n, plural, one {a} other {b}}", "auto", "ICU plural"),
        pytest.param("<x/>" * (MAX_MARKUP + 1), "auto", "limit", id="tags"),
        pytest.param("%s " * (MAX_MARKUP + 1), "auto", "limit", id="placeholders"),
    ],
)
def test_what_cannot_be_kept_is_refused(line, markup, message):
    with pytest.raises(InputError, match=message):
        read(line, markup)


def test_a_tag_stays_behind_the_full_stop_that_a_stand_in_has_lost():
    line = read("ab %s.<br>mehr")
    own = Links(np.array([0, 3]), np.array([0, 5]), np.ones(2))
    first = settle(Translation("from 21", 0, links=own), "ab 21.", line, is_given=False)
    second = Translation("more", 0, links=Links(np.array([7]), np.array([0]), np.ones(1)))
    whole = paragraphs.join(line.text, ["ab 21.", "mehr"], [first, second])
    assert finish(whole, line).text == "from %s.<br> more"


def test_pieces_are_found_in_spite_of_normalisation():
    text = "Gro\u0308ße\u200b…  İ 猫"
    spans = locate([" grö", "ße", " ...", " ", "i̇", "", "猫"], text)
    assert [text[a:b] for a, b in spans] == ["Gro\u0308", "ße", "…", "", "İ", "", "猫"]


@pytest.mark.parametrize("seed", range(10))
def test_the_best_run_is_the_best_of_all_runs(seed):
    words, weights = Words("a b c d e f g h"), np.random.default_rng(seed).uniform(0.1, 1, (8, 8))
    gains = weights[:, 2:5].sum(axis=1) / weights.sum(axis=1) - projection._THRESHOLD
    expected = max(combinations(range(1, 8), 2), key=lambda run: gains[slice(*run)].sum())
    assert (
        Projection(Links.of(weights, words, words), words, words).best_run((2, 5), (1, 7))
        == expected
    )


def test_a_tree_is_walked_top_down():
    tree = parse_tree("(S (NP (NNS Mice)) (VP (VBP eat) (NP (JJ old) (NN cheese))))")
    assert [(x.label, x.start, x.end) for x in tree.phrases()] == [
        *(("S", 0, 19), ("NP", 0, 4), ("VP", 5, 19), ("NP", 9, 19))
    ]
    assert [x.words for x in tree.phrases("NP")] == [["Mice"], ["old", "cheese"]]
    assert [x.label for x in tree.phrases("VP")[0].children] == ["VBP", "NP"]
    assert tree.to_nltk() == nltk.Tree.fromstring(str(tree))


def test_offsets_are_pickled_but_not_compared_and_depth_is_no_limit():
    nodes = (*(Node(depth, "S") for depth in range(1, 3000)), Node(3000, "NN", "end"))
    tree = pickle.loads(pickle.dumps(Tree(nodes, ((4, 7),))))
    assert tree.phrases()[0].start == 4 and {tree} == {Tree(nodes)}
