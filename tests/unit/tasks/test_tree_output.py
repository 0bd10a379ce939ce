"""The file of --tree-output, which is written a batch at a time."""

import nltk
import pytest

from fairseq_syntax import read_graphs, read_trees
from fairseq_syntax.io.lines import read_lines
from fairseq_syntax.syntax.graph import Graph
from fairseq_syntax.syntax.tree import Tree
from fairseq_syntax.tasks.decoding.tree_output import TreeOutput

WORDS = ["a", "b", "c", "d"]


def written(path, *batches):
    output = TreeOutput(path)
    for batch in batches:
        best = {i: {"tree": Tree.flat(WORDS[i]), "graph": Graph.chain(WORDS[i])} for i in batch}
        output.write(best, len(WORDS))
    return path


@pytest.mark.parametrize("batches", [[(3, 1), (2, 0)], [(3, 1, 2, 0)]])
@pytest.mark.parametrize("name", ["t", "t.trees.gz", "t.conllu", "t.conllu.gz"])
def test_a_whole_file_is_read_back_in_order_under_any_name(tmp_path, name, batches):
    read = read_graphs if "conllu" in name else read_trees
    assert [parse.words[0] for parse in read(written(tmp_path / name, *batches))] == WORDS


def test_its_second_column_is_a_file_for_nltk(tmp_path):
    rows = [line.split("\t") for line in read_lines(written(tmp_path / "t", (3, 1), (2, 0)))]
    assert [nltk.Tree.fromstring(tree).leaves()[0] for _, tree in rows] == WORDS


def test_joined_shards_are_read_in_order(tmp_path):
    shards = written(tmp_path / "0", [3], [0]), written(tmp_path / "1", [2], [1])
    (tmp_path / "all").write_bytes(b"".join(shard.read_bytes() for shard in shards))
    assert [tree.words[0] for tree in read_trees(tmp_path / "all")] == WORDS
