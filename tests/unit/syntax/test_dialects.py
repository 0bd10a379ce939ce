"""Trees as other treebanks and parsers write them."""

import json
import random

import pytest
from support.commands import lines, run
from support.small_corpus import preprocess_lines, write

from fairseq_syntax import InputError, parse_tree, read_trees


@pytest.mark.parametrize(
    ("text", "plain"),
    [
        ("(PRN (-LRB- () (NN pug) (-RRB- )))", "(PRN (-LRB- -LRB-) (NN pug) (-RRB- -RRB-))"),
        ("(NP (NN student(s)) (PRP (s)he))", "(NP (NN student-LRB-s-RRB-) (PRP -LRB-s-RRB-he))"),
        ("(NP\u00a0(DT a)\u00a0(NN dog)\u00a0)", "(NP (DT a) (NN dog))"),
        ('(VROOT (S ($( ") (NE Ulm) ($( -)))', '(S ($-LRB- ") (NE Ulm) ($-LRB- -))'),
        (
            "( (IP-MAT (CODE <P_3>) (NP-SBJ *con*) (VBD ran) (CP-REL (C 0) (NP *T*-1) (N x)))"
            " (ID OWL,1.2))",
            "(IP (VBD ran) (CP (N x)))",
        ),
        (
            "( (IP-MAT (N-N hestur$-hestur) (D-N $inn-hinn) (VBDI fór-fara)) (ID 1150.A,.3))",
            "(IP (N-N hestur) (D-N inn) (VBDI fór))",
        ),
        ("(S (NN 0=Sie) (VV 1=las))", "(S (NN Sie) (VV las))"),
        ("( (SENT (NP-SUJ (NC##lem=chat|n=s## chat))))", "(SENT (NP (NC chat)))"),
        ("(S1 (S (NP=2 (NN a))))", "(S (NP (NN a)))"),
    ],
)
def test_markup_is_not_taken_for_words_and_no_word_is_lost(text, plain, tmp_path):
    (tree,) = read_trees(write(tmp_path / "trees", [text]))
    assert str(tree) == f"(ROOT {plain})"


@pytest.mark.parametrize(
    "tree",
    [
        "(S (LS 0) (NN $AAPL) (NN *-1) (NN *really*) (NN @me))",
        "(S (CD 0) (SYM *) (NN x=1) (NN ID) (NN CODE))",
        "(NP (CD 1=2))",
        "(NP (CD 0=0))",
        "(S (JJ well-known) (NN *T*) (JJ so-called))",
    ],
)
def test_no_word_of_an_ordinary_tree_changes(tree, tmp_path):
    assert str(parse_tree(tree)) == f"(ROOT {tree})"
    assert [*read_trees(write(tmp_path / "trees", [tree]))] == [parse_tree(tree)]


def test_the_dialect_is_the_files_and_not_a_trees(tmp_path):
    def words(*trees):
        return [tree.words for tree in read_trees(write(tmp_path / "trees", trees))]

    indexed, coded, plain = "(S (N 0=a) (N 1=b))", "( (S (N a-b) (C 0) (N c-d)) (ID x))", "(N e)"
    assert words(indexed, coded, plain) == [["0=a", "1=b"], ["a-b", "0", "c-d", "x"], ["e"]]
    historical = coded, "( (S (N e)) (ID y))", "( (S (C 0) (N f)))"
    assert words(*historical) == [["a-b", "c-d"], ["e"], ["f"]]
    assert words(indexed, "(N 0=c)") == [["a", "b"], ["c"]]
    with pytest.raises(InputError, match="line 101: a word has no index"):
        words(*[indexed] * 100, plain)


@pytest.mark.parametrize(
    ("leaf", "word"), [("(NN\t(Adik))", "Adik"), ("(NN (surat kabar))", "surat kabar")]
)
def test_words_in_brackets_of_their_own_are_refused(leaf, word, tmp_path):
    path = write(tmp_path / "trees", ["(NP (n dog))", f"(S (NP {leaf}) (VB membaca))"])
    with pytest.raises(InputError, match=f"line 2: the word '{word}' has brackets of its own"):
        list(read_trees(path))


def test_sgml_of_any_case_is_passed_over_but_no_tree_within_it(tmp_path):
    text = ['<?xml version="1.0"?>', '<seg id="1" by="(x)">', "(S (N a))", "</seg>", "<p>x</p>"]
    assert [tree.words for tree in read_trees(write(tmp_path / "t", text))] == [["a"]]
    with pytest.raises(InputError, match="line 1"):
        list(read_trees(write(tmp_path / "t", ["<s> (S (N a)) </s>"])))


def test_a_discontinuous_tree_is_refused_with_its_line(tmp_path):
    path = write(tmp_path / "trees", ["(S (X 0=a))", "(S (VP (N 0=a) (V 2=c)) (V 1=b))"])
    with pytest.raises(InputError, match=r"line 2: .*discontinuous"):
        list(read_trees(path))


def test_every_letter_of_an_awkward_word_is_in_its_tree_or_the_error_is_ours(tmp_path):
    rng, read = random.Random(0), 0
    marks = ["", "", "", "", "(s)", "\u00a0", "\u3000", "\u200b", "*", "#", "=", "$", "-"]
    for _ in range(2_000):
        # With both brackets, the words could close each other, and spell another valid tree.
        marks[0] = rng.choice("()")
        words = [f"{rng.choice(marks)}{x}{rng.choice(marks)}" for x in "αβγ"[: rng.randint(1, 3)]]
        leaves = (rng.choice(["(NN {})", "(NP (NN {}))"]).format(word) for word in words)
        text = f"(S {rng.choice([' ', '', chr(0xA0)]).join(leaves)})"
        try:
            (tree,) = read_trees(write(tmp_path / "trees", [text]))
        except InputError as error:
            assert "line 1" in str(error)
        else:
            read += 1
            assert [c for c in "".join(tree.words) if c.isalpha()] == [
                c for c in "".join(words) if c.isalpha()
            ], text
    assert read > 1_000


def test_comments_are_passed_over_and_a_skipped_sentence_is_a_failed_parse(tmp_path):
    text = ["# made by hand (twice", "(S (N a))", "/* a note", "(of two lines */", ";; more"]
    text += ["<S ID=2>", "SENTENCE_SKIPPED_OR_UNPARSABLE", "(S (N c))"]
    assert [tree.words for tree in read_trees(write(tmp_path / "t", text))] == [["a"], [], ["c"]]
    files = {"de": "xyz", "en": "abc", "en.tree": text}
    assert "2 kept, 1 dropped" in preprocess_lines(tmp_path, files, "--target-trees")


def test_labels_are_cut_and_counted_unless_they_are_to_be_kept(tmp_path):
    forms = ["(next-to a b)", "(next-after a (f))"]
    assert str(parse_tree(forms[1], keep_labels=True)) == "(ROOT (next-after (XX a) (XX f)))"
    files = {"de": "xy", "en.tree": forms}
    assert "labels cut" in preprocess_lines(tmp_path, files, "--target-trees")
    assert "labels cut" not in preprocess_lines(tmp_path, files, "--target-trees --keep-labels")
    assert {"next-to", "next-after"} <= {
        x.split()[0] for x in lines(tmp_path / "data/phrases.en.txt")
    }
    gold, test = write(tmp_path / "gold", forms[:1]), write(tmp_path / "test", ["(next-after a b)"])
    assert json.loads(run("fairseq-syntax", "evalb", gold, test, "--keep-labels --json"))["f1"] == 0
