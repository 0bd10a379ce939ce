"""The baseline that writes brackets as tokens."""

import runpy

from fairseq.data import Dictionary, data_utils
from support.commands import REPOSITORY

from fairseq_syntax.data.folder import DataFolder
from fairseq_syntax.syntax.brackets import read_trees


def test_the_targets_are_the_same_pieces_between_the_trees_brackets(corpus, tree_data, tmp_path):
    linearise = runpy.run_path(
        str(REPOSITORY / "examples/translation/string_to_tree/linearise.py")
    )["linearise"]
    data, out = DataFolder(tree_data, "de", "en"), DataFolder(tmp_path / "out", "de", "en")
    linearise(data, out)
    words = Dictionary.load(str(out.dictionary("en")))
    plain, bracketed = (
        data_utils.load_indexed_dataset(str(f.text("valid", "en"))) for f in (data, out)
    )
    for tree, text, ids in zip(read_trees(corpus / "valid.en.tree"), plain, bracketed, strict=True):
        leaves, opened, phrases = [], [], []
        for index in ids.tolist():
            bracket, label = words[index][0], words[index][1:-1]
            if not (label and words[index].endswith("▁")):
                leaves.append(index)
            elif bracket == "(":
                opened.append(label)
                phrases.append((len(opened), label))
            else:
                assert opened.pop() == label
        assert leaves == text.tolist() and not opened
        assert phrases == [(depth, label) for depth, label, word in tree.nodes if word is None]
