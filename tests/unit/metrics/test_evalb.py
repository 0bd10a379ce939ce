import json
import random

import nltk
import pytest
from support.commands import run

from fairseq_syntax.metrics.evalb import BracketCounts, count_brackets, count_by_label
from fairseq_syntax.syntax.brackets import parse_tree

PUNCTUATION = {",", "."}
GOLD = [
    "(ROOT (S (NP-SBJ (DT The) (NN dog)) (VP (VBD gave) (PRT (RP up)) (NP (-NONE- *))) (. .)))",
    "( (S (NP (NP (NNS Mice))) (VP (VBP eat) (NP (JJ old) (NN cheese)))))",
    "(TOP (NP (NP (NNS cats) (POS ')) (NNS toys)))",
]
TEST = [
    "(ROOT (S (NP (DT The) (NN dog)) (VP (VBD gave) (ADVP (RB up) (. .)))))",
    "(ROOT (S (NP (NNS Mice)) (S (VP (VBP eat) (JJ old)) (NN cheese))))",
    "(ROOT (NP (NP (NNS cats) ('' ')) (NNS toys)))",
]


@pytest.fixture
def evalb(tmp_path):
    def evalb(gold, test, flags="--json"):
        for name, lines in (("gold", gold), ("test", test)):
            (tmp_path / name).write_text("\n".join(lines) + "\n", encoding="utf-8")
        printed = run("fairseq-syntax", "evalb", tmp_path / "gold", tmp_path / "test", flags)
        return json.loads(printed) if "--json" in flags else printed

    return evalb


def pick(results, keys):
    return [results[key] for key in keys.split()]


def treebank(trees):
    return [tree.replace(" (", "\n  (") + "\n" for tree in trees]


def numbered(trees):
    return [f"{index}\t{tree}" for index, tree in enumerate(trees)][::-1]


def random_tree(rng, leaves):
    nodes = list(leaves)
    for _ in range(rng.randint(0, 8)):
        start = rng.randrange(len(nodes))
        end = rng.randint(start + 1, len(nodes))
        nodes[start:end] = [f"({rng.choice(['NP', 'PRT', 'ADVP'])} {' '.join(nodes[start:end])})"]
    return f"(ROOT {' '.join(nodes)})"


def slow_brackets(text, labelled):
    """Each phrase's label and set of words. No word comes twice in a sentence."""
    phrases = [tree for tree in nltk.Tree.fromstring(text).subtrees() if tree.height() > 2][1:]
    brackets = [
        (
            p.label().replace("PRT", "ADVP") * labelled,
            {w for w, t in p.pos() if t not in PUNCTUATION},
        )
        for p in phrases
    ]
    return [bracket for bracket in brackets if bracket[1]]


@pytest.mark.parametrize("labelled", [True, False])
def test_counts_equal_those_of_word_sets(labelled):
    rng = random.Random(0)
    for _ in range(200):
        tags = rng.sample(["N", *rng.choices("NNV,.", k=7)], k=8)
        texts = [random_tree(rng, (f"({t} w{i})" for i, t in enumerate(tags))) for _ in range(2)]
        gold, test = (slow_brackets(text, labelled) for text in texts)
        crossing = sum(any(a & b and a - b and b - a for _, a in gold) for _, b in test)
        unmatched = list(gold)
        for bracket in test:
            if bracket in unmatched:
                unmatched.remove(bracket)
        expected = [len(gold) - len(unmatched), len(gold), len(test)]
        counts = count_brackets(*map(parse_tree, texts), labelled)
        assert pick(vars(counts), "matched gold test crossing") == [*expected, crossing]
        assert counts.exact == (len(set(expected)) == 1)
        if labelled:
            total = sum(count_by_label(*map(parse_tree, texts)).values(), BracketCounts())
            assert total == BracketCounts(*expected)


def test_a_worked_example(evalb):
    results = evalb(GOLD, TEST)
    assert pick(results, "matched gold test exact_match crossing") == [6, 9, 8, 50, 1]
    assert pick(results, "precision recall f1") == pytest.approx([75, 600 / 9, 1200 / 17])
    assert pick(results, "no_crossing two_or_fewer_crossing tagging_accuracy") == [50, 100, 87.5]
    assert results["unlabelled"]["matched"] == 7
    assert list(results["labels"]) == ["NP", "S", "VP", "ADVP"]
    assert pick(results["labels"]["NP"], "precision recall") == [100, 50]
    table = evalb(GOLD, TEST, "")
    assert "Labelled F1 70.59 70.59" in " ".join(table.split())
    assert "lines in TEST: 3" in table and "--gold-tags" in table


def test_gold_tags_save_a_sentence_with_the_right_words_only(evalb):
    test = [TEST[0].replace("(. .)", "(NN today)"), *TEST[1:]]
    assert pick(evalb(GOLD, test), "errors word_errors tag_errors") == [2, 1, 1]
    results = evalb(GOLD, test, "--json --gold-tags")
    assert pick(results, "errors word_errors tag_errors tagging_accuracy") == [1, 1, 0, 100]


def test_features_are_no_part_of_a_tag_and_case_can_be_ignored(evalb):
    gold = ["( (SENT (NP-SUJ (DET##n=s## Le) (NC##g=m## chat))) (ID A,1))"]
    test = ["(VROOT (SENT (NP (DET le) (NC chat))))"]
    assert "pass --lowercase" in evalb(gold, test, "")
    assert pick(evalb(gold, test, "--json --lowercase"), "f1 tagging_accuracy") == [100, 100]


def test_the_cut_counts_punctuation_but_not_traces(evalb):
    trees = [f"(S {'(N a) ' * 39}(. .) {last})" for last in ("", "(-NONE- *)", "(, ,)")]
    results = evalb(trees, trees)
    assert (results["sentences"], results["up_to_40_words"]["sentences"]) == (3, 2)


@pytest.mark.parametrize("gold", [list, treebank, numbered])
@pytest.mark.parametrize("test", [treebank, numbered, lambda trees: [f"\n{t}\n" for t in trees]])
def test_every_layout_gives_the_same_scores(evalb, gold, test):
    assert evalb(gold(GOLD[:2]), test(TEST[:2])) == evalb(GOLD[:2], TEST[:2])


@pytest.mark.parametrize("layout", [list, numbered])
@pytest.mark.parametrize("index", [0, 2])
@pytest.mark.parametrize(
    ("line", "reason"),
    [
        *((line, "skipped") for line in ("", "(ROOT)", "(())")),
        *((line, "malformed") for line in ("(ROOT (S (N a)", "(S (N a)))", "null")),
    ],
)
def test_a_failed_parse_costs_only_its_sentence(evalb, layout, index, line, reason):
    results = evalb(treebank(GOLD), layout([*GOLD[:index], line, *GOLD[index + 1 :]]))
    assert pick(results, f"sentences scored f1 {reason}") == [3, 2, 100, 1]
    assert results["errors"] == (reason == "malformed")
    assert pick(results["left_out"][0], "sentence counted_in") == [index + 1, reason]


def test_blank_lines_are_never_read_by_which_trees_agree(evalb):
    assert pick(evalb(["", *GOLD[1:]], ["", *GOLD[1:]]), "sentences f1") == [2, 100]
    with pytest.raises(SystemExit, match="blank lines in different places"):
        evalb(["", *GOLD[1:]], [*GOLD[:2], ""])


@pytest.mark.parametrize(
    ("gold", "test", "message"),
    [
        (GOLD, TEST[:2], "gold has 3 trees and .*test has 2"),
        (GOLD, treebank(TEST[:2]), "gold has 3 trees and .*test has 2"),
        (GOLD, [""], "holds no trees"),
        (GOLD, ["The dog", "Mice", "cats"], "test, line 1: expected '\\('"),
        ([GOLD[0], "(S (N a)", GOLD[2]], TEST, "gold, line 2: unbalanced"),
        (GOLD, treebank([TEST[0][:-1], *TEST[1:]]), "test, line 1: unbalanced"),
        (GOLD, numbered(TEST)[::2], "no tree for sentence 1"),
        (GOLD, numbered(TEST) * 2, "line 4: sentence 2 already has a tree, on line 1"),
        (GOLD, [*numbered(TEST), TEST[0]], "line 4: expected a sentence's id"),
    ],
)
def test_files_that_cannot_be_paired_are_refused(evalb, gold, test, message):
    with pytest.raises(SystemExit, match=message):
        evalb(gold, test)
