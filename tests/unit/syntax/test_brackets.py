"""Trees as parsers and treebanks write them."""

import nltk
import pytest

from fairseq_syntax import InputError
from fairseq_syntax.io.lines import read_lines
from fairseq_syntax.syntax.brackets import parse_tree, read_trees
from fairseq_syntax.syntax.tree import Tree

CLEAN = "(ROOT (S (NP (NNS Mice)) (VP (VBP run)) (. .)))"


@pytest.mark.parametrize(
    ("written", "read"),
    [
        (CLEAN.replace("ROOT", "TOP"), CLEAN),
        (CLEAN.replace("ROOT", ""), CLEAN),
        (CLEAN[6:-1], CLEAN),
        (f"( {CLEAN} )", CLEAN),
        (CLEAN.replace(" (", "("), CLEAN),
        ("( (S (NP-SBJ-1 (NNS Mice)) (VP=2 (VBP run) (NP (-NONE- *T*-1))) (. .)) )", CLEAN),
        ("( (S (NN a)) (. .))", "(ROOT (S (NN a)) (. .))"),
        ("(ROOT (S (NN a))) (ROOT (S (NN b)))", "(ROOT (S (NN a)) (S (NN b)))"),
        ("(NP (PRP$ my) (-LRB- -LRB-))", "(ROOT (NP (PRP$ my) (-LRB- -LRB-)))"),
        ("(S Ice (VP melts fast))", "(ROOT (S (XX Ice) (VP (XX melts) (XX fast))))"),
        ("(S (VP (S (VP (VB go)))))", "(ROOT (S (VP (S (VP (VB go))))))"),
        ("(())", "(ROOT)"),
        ("(ROOT)", "(ROOT)"),
        ("(S (NP (-NONE- *)))", "(ROOT)"),
    ],
)
def test_trees_are_cleaned(written, read):
    assert str(parse_tree(written)) == read


def test_awkward_words_are_one_leaf_each():
    words = ["(", ":-)", "item(s)", "NP", "2\u00a01/2", "a\u2028b", "\\", "-"]
    assert parse_tree(str(Tree.flat(words))).words == words
    assert len(nltk.Tree.fromstring(str(Tree.flat(["(", "\\", ":-)"]))).pos()) == 3


def test_a_tree_may_take_several_lines_and_hold_blank_ones(tmp_path):
    (tmp_path / "a").write_text(CLEAN.replace(" (", "\n  (") + "\n" + CLEAN.replace(" (", "\n\n("))
    assert [str(tree) for tree in read_trees(tmp_path / "a")] == [CLEAN, CLEAN]


@pytest.mark.parametrize(
    ("second", "message"),
    [
        (b"(S (NP", "never closed"),
        (CLEAN.encode() + b")", "too many"),
        (b"Mice run.", "expected '\\(' to begin a tree, found 'Mice'"),
        (b"(S (NN a))) ((NN b)", "expected '\\('"),
        (b"(S " * 10_000 + b"a" + b")" * 10_000, "deeper than the limit of 500"),
        (b"(S " + b"(NN a)" * 5_001 + b")", "limit is 5,000"),
        (b"(NN " + b"a" * 1_000_001 + b")", "longer than the limit"),
        ("(NN Mäuse)".encode("latin-1"), "not UTF-8"),
        ("(NN a)".encode("utf-16-le"), "UTF-8"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_broken_tree_is_refused_with_its_line(tmp_path, second, message):
    (tmp_path / "a.tree").write_bytes(b"\n".join([CLEAN.encode(), second, CLEAN.encode()]))
    with pytest.raises(InputError, match=f"a.tree, line 2: .*{message}"):
        list(read_trees(tmp_path / "a.tree"))


def test_only_a_line_feed_ends_a_line(tmp_path):
    line = "a\u2028b\x85c\fd\re"
    (tmp_path / "text").write_bytes(f"{line}\n\n{line}".encode())
    assert list(read_lines(tmp_path / "text")) == [line, "", line]
    (tmp_path / "text").write_bytes(b"a\rb\r")
    with pytest.raises(InputError, match="CR alone"):
        list(read_lines(tmp_path / "text"))


def test_decomposed_accents_are_composed(tmp_path):
    (tmp_path / "text").write_bytes("Ma\u0308use".encode())
    assert list(read_lines(tmp_path / "text")) == ["M\u00e4use"]


def test_the_gum_treebank_reads_as_nltk_reads_it(real_data):
    path = real_data / "gum/dev.ptb"
    theirs = nltk.Tree.fromstring(f"(ALL {path.read_text(encoding='utf-8')})")
    ours = [nltk.Tree.fromstring(str(tree)) for tree in read_trees(path)]
    assert [tree.pos() for tree in ours] == [tree.pos() for tree in theirs]
    assert [tree.height() for tree in ours] == [tree.height() for tree in theirs]
