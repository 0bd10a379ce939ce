"""A parse is fitted to its line, however its tokeniser spelt the words."""

import pytest
from support.small_corpus import preprocess_lines, stored_text

from fairseq_syntax import parse_tree
from fairseq_syntax.text.spacing import space_like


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
