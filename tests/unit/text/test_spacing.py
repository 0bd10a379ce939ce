"""Fitting a tree's words to their raw line."""

import random

import pytest
from support.small_corpus import preprocess_lines, stored_text

from fairseq_syntax import InputError, parse_tree
from fairseq_syntax.syntax.tree import Node, Tree
from fairseq_syntax.text.spacing import _align, _space_verbatim, guess_line, space_like


def fit(tokens, line):
    tree, respelt = space_like(Tree.flat(tokens.split(" ")), line)
    return "|".join(tree.words), respelt


@pytest.mark.parametrize(
    ("tokens", "line", "spaced"),
    [
        ("It does n't .", "  It \t doesn't. ", " It| does|n't|."),
        ("`` Hi '' -- ok ...", "“Hi”—ok…", " “|Hi|”|—|ok|…"),
        ("`` Hi ''", '"Hi"', ' "|Hi|"'),
        ("the dog 's 1\\/2", "The dog’s 1/2", " The| dog|’s| 1/2"),
        ("你好 ， 世界", "你好，世界", " 你好|，|世界"),
        ("2\u00a01/2 cups", "2\u00a01/2 cups", " 2\u00a01/2| cups"),
        ("a ( b", "a -LRB- b", " a| -LRB-| b"),
        ("26 km", "26\u00a0km", " 26| km"),
    ],
)
def test_words_take_the_spacing_and_quotes_of_the_line(tokens, line, spaced):
    assert fit(tokens, line) == (spaced, False)


@pytest.mark.parametrize(
    ("tokens", "line", "spaced"),
    [
        ("Er ist in dem Haus .", "Er ist im Haus.", " Er| ist| im| Haus|."),
        ("le prix de le pain", "le prix du pain", " le| prix| du| pain"),
        ("Er geht zu dem Arzt", "Er geht zum Arzt", " Er| geht| zum| Arzt"),
        ("in the U.S. .", "in the U.S.", " in| the| U.S."),
        ("the color of it", "the colour of it", " the| colour| of| it"),
        ("add 2\u00a01/2 cups", "add 2 1/2 cups", " add| 2| 1/2| cups"),
        ("so good", "so 🙂 good", " so| 🙂| good"),
        ("so good", "\u200bso good", " \u200bso| good"),
    ],
)
def test_where_a_tokeniser_rewrote_the_line_wins(tokens, line, spaced):
    assert fit(tokens, line) == (spaced, True)


@pytest.mark.parametrize(
    ("tokens", "line"),
    [
        ("A man in a blue shirt runs .", "A man in a red shirt runs."),
        ("A dog runs .", "Two women are talking."),
        ("A dog runs .", "A dog runs. It barks."),
        ("A big dog runs .", "A dog runs."),
        ("a b", "x"),
        ("Hello", ""),
    ],
)
def test_another_sentence_is_refused(tokens, line):
    with pytest.raises(InputError, match=r"the tree has .* where the line has"):
        fit(tokens, line)


def test_a_tree_without_a_line_is_detokenised():
    tree = Tree.flat(["He", "does", "n't", "say", "``", "hi", "''", "(", "yet", ")", "."])
    assert guess_line(tree, "en") == 'He doesn\'t say "hi" (yet).'


def test_the_short_cut_for_verbatim_words_gives_what_aligning_gives():
    rng = random.Random(0)
    words = ["a", "ab", "b", "A", ".", "...", "``", '"', "a b", "\u00a0a", "a\u00a0", "\u2028"]
    taken = 0
    for _ in range(2000):
        chosen = rng.choices(words, k=rng.randint(1, 4))
        tree = Tree((*Tree.flat(chosen).nodes, Node(1, "EMPTY")))
        spelt = [rng.choice(words) if rng.random() < 0.1 else word for word in chosen]
        line = " " + "".join(w + rng.choice(["", " ", " ", "\u00a0"]) for w in spelt).strip(" ")
        if spaced := _space_verbatim(tree, line):
            assert (spaced, False) == _align(tree, line)
            taken += 1
    assert 200 < taken < 1800


def test_syllables_joined_by_underscores_stay_in_their_phrase():
    tree = parse_tree("(S (NP (N Nông_dân)) (VP (V thu_hoạch) (NP (N lúa))) (CH .))")
    fitted, _ = space_like(tree, "Nông dân thu hoạch lúa.")
    plain = fitted.with_words([word.strip() for word in fitted.words])
    assert (
        str(plain) == "(ROOT (S (NP (N Nông) (N dân)) (VP (V thu) (V hoạch) (NP (N lúa))) (CH .)))"
    )


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("Tom's cat & dog", ["Tom", "&apos;s", "cat", "&amp;", "dog"]),
        ('Add ½ "cup"', ["Add", "1/2", "&quot;", "cup", "&quot;"]),
        ("a (b) [c]", ["a", "*LRB*", "b", "*RRB*", "&#91;", "c", "&#93;"]),
        ("２００８年，ＯＫ", ["2008", "年", ",", "OK"]),
        ("well-fed and/or", ["well", "@-@", "fed", "and\\/or"]),
    ],
)
def test_the_lines_spelling_wins_and_each_word_keeps_its_tag(line, words):
    leaves = " ".join(f"(T{place} {word})" for place, word in enumerate(words))
    fitted, _ = space_like(parse_tree(f"(S {leaves})"), line)
    assert "".join(fitted.words) == f" {line}"
    assert [node.label for node in fitted.nodes[1:]] == [f"T{n}" for n in range(len(words))]


def test_a_dependency_parse_is_respelt_too(tmp_path):
    rows = enumerate(["-LRB-", "2008", "-RRB-"], 1)
    block = [f"{n}\t{word}\t_\tX\t_\t_\t{n - 1}\tdep\t_\t_" for n, word in rows]
    files = {"de": ["(２００８)"], "en": ["(２００８)"], "de.conllu": block, "en.conllu": block}
    preprocess_lines(tmp_path, files, "--source-dependencies --target-dependencies")
    assert stored_text(tmp_path / "data") == files["en"]


@pytest.mark.parametrize(
    ("language", "words", "line"),
    [
        ("zh", "天 黑 了 ， “ 猫头鹰 ” 醒 了 。", "天黑了，“猫头鹰”醒了。"),
        ("ja", "「 コーヒー 」 を 飲む 。", "「コーヒー」を飲む。"),
        ("th", "แมว กิน ปลา", "แมวกินปลา"),
    ],
)
def test_a_script_without_spaces_gets_none(language, words, line, tmp_path):
    files = {"de": ["x"], f"{language}.tree": [f"(IP {words})"]}
    preprocess_lines(tmp_path, files, "--target-trees", target=language)
    assert stored_text(tmp_path / "data", language) == [line]
