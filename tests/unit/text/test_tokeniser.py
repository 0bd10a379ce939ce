"""An exported parser cuts raw text as its treebank does."""

import json

from fairseq_syntax.metrics.attachment import AttachmentCounts, count_attachments
from fairseq_syntax.syntax.brackets import parse_tree
from fairseq_syntax.syntax.conllu import read_graphs
from fairseq_syntax.syntax.graph import Graph, Token
from fairseq_syntax.text.tokeniser import Tokeniser

COMPOUNDS = [
    ("well", "known"),
    ("red", "haired"),
    ("old", "style"),
    ("two", "part"),
    ("ice", "cold"),
]


def learn(sentences, language):
    """Through JSON, as a model folder has it."""
    return Tokeniser(**json.loads(Tokeniser.learn(sentences, language).to_json()))


def test_hyphens_are_cut_only_if_the_treebank_cuts_them():
    def treebank(compound):
        text = "(S (DT A) {} (NN dog) (VBZ does) (RB n't) (VB bark) (. .))"
        return [parse_tree(text.format(compound.format(*pair))) for pair in COMPOUNDS]

    line, rest = "A long-legged cat doesn't bark.", ("cat", "does", "n't", "bark", ".")
    cutting = learn(treebank("(JJ {}) (HYPH -) (JJ {})"), "en")
    assert cutting(line).words == ("A", "long", "-", "legged", *rest)
    assert learn(treebank("(JJ {}-{})"), "en")(line).words == ("A", "long-legged", *rest)


def test_a_contraction_keeps_its_token_and_gets_its_words():
    tokens = (Token("im", 2, True), Token("Haus", 1, False), Token(".", 1, True))
    found = learn([Graph(("in", "dem", "Haus", "."), tokens=tokens)], "de")("im Garten.")
    assert found.words == ("in", "dem", "Garten", ".")
    assert [token[:2] for token in found.tokens] == [("im", 2), ("Garten", 1), (".", 1)]


def test_it_learns_a_real_treebanks_words_and_loses_no_character(real_data):
    cut = learn(read_graphs(real_data / "gum-full/valid.conllu"), "en")
    total = AttachmentCounts()
    for gold in read_graphs(real_data / "gum-full/test.conllu"):
        found = cut(gold.text)
        chain = Graph.chain(found.words)
        found = Graph(found.words, chain.heads, chain.relations, chain.tags, found.tokens)
        total += count_attachments(gold, found)
    assert total.errors == 0 and total.scores()["words"] > 98
