"""The target's trees: the symbols of trees, and trees as arrays of their ids."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from fairseq.data import Dictionary
from torch import Tensor

from fairseq_syntax.data.annotations.annotation import Annotation
from fairseq_syntax.data.annotations.tree_batch import PHRASE, TreeBatch, collate_trees
from fairseq_syntax.data.codecs.codec import TextCodec
from fairseq_syntax.data.codecs.segmenter import Segmenter, TextEncoder
from fairseq_syntax.data.folder import DataFolder, Metadata
from fairseq_syntax.io.lines import read_lines
from fairseq_syntax.syntax.tree import UNKNOWN_PHRASE, UNKNOWN_TAG, Node, Tree

# An encoded tree is one row (depth, label, tag) for each node below ROOT, in written order.
# A word's pieces are neighbouring leaves; the first has the word's tag.
Row = tuple[int, int, int]
CONTINUES = 0  # The tag of a piece that continues the word.


@dataclass(frozen=True)
class TreeVocabulary(Annotation):
    """Words, phrase labels and tags have separate ids, so a word spelt `NP` is only a word.

    Attributes:
        codec: what spells the words, if they are not in one of our own dictionaries.
        are_headed: the trees are dependencies, so the phrases are relations.
    """

    key = "trees"
    words: Dictionary
    phrases: Sequence[str]
    tags: Sequence[str]
    codec: TextCodec | None = field(default=None, compare=False)
    are_headed: bool = False
    size: int = field(init=False)  # Of `words` at first: fairseq-generate adds to it as it scores.

    def __post_init__(self) -> None:
        object.__setattr__(self, "size", len(self.words))

    @classmethod
    def build(
        cls, words: Dictionary, phrases: Iterable[str], tags: Iterable[str]
    ) -> "TreeVocabulary":
        return cls(
            words,
            sorted({UNKNOWN_PHRASE, *phrases}),
            ["(continues)", *sorted({UNKNOWN_TAG, *tags})],
        )

    @classmethod
    def load(cls, folder: DataFolder, language: str, words: Dictionary) -> "TreeVocabulary | None":
        if not folder.phrases(language).exists():
            return None
        paths = folder.phrases(language), folder.tags(language)
        phrases, tags = ([*read_lines(path)] for path in paths)
        metadata = Metadata.load(folder.path)
        return cls(words, phrases, tags, are_headed=bool(metadata and metadata.headed))

    def symbols(self, folder: DataFolder, language: str) -> dict[Path, Sequence[str]]:
        return {folder.phrases(language): self.phrases, folder.tags(language): self.tags}

    def prefixes(self, folder: DataFolder, split: str, language: str) -> list[Path]:
        return [folder.trees(split, language)]

    def collate(self, stored: Sequence[Sequence[Tensor]], tokens: Tensor, pad: int) -> TreeBatch:
        return collate_trees(stored[0], self.words.eos(), self.words.pad())

    @cached_property
    def text(self) -> TextCodec:
        return self.codec or TextEncoder(Segmenter(None), self.words)

    @cached_property
    def ids(self) -> tuple[dict[str, int], ...]:
        """Those of the phrases, and those of the tags."""
        return tuple({name: i for i, name in enumerate(n)} for n in (self.phrases, self.tags))

    def encode(self, tree: Tree, encode_word: Callable[[str], list[int]]) -> list[Row]:
        """The rows of a spaced tree. A label that training never saw becomes X or XX."""
        phrases, tags = self.ids
        unknown_phrase, unknown_tag = phrases[UNKNOWN_PHRASE], tags[UNKNOWN_TAG]
        rows = []
        for depth, label, word in tree.nodes:
            if word is None:
                rows.append((depth, phrases.get(label, unknown_phrase), PHRASE))
            else:
                tag = tags.get(label, unknown_tag)
                for piece in encode_word(word):
                    rows.append((depth, piece, tag))
                    tag = CONTINUES
        return rows

    def spaced_words(self, stored: Tensor) -> list[str]:
        """Those of a tree as it is stored."""
        leaves = [row for row in stored.view(-1, 3).tolist() if row[2] != PHRASE]
        words: list[str] = []
        for (_, _, tag), piece in zip(leaves, self.text.spell([label for _, label, _ in leaves])):
            words.append(words.pop() + piece if tag == CONTINUES else piece)
        return words

    def decode(self, rows: Iterable[Row], spellings: Iterable[str] = ()) -> Tree:
        """The tree with whole words and their tags. `spellings` replace its first leaves' text."""
        nodes: list[Node] = []
        rows, latest = [*rows], -1
        spelt = iter([*spellings] or self.text.spell([i for _, i, tag in rows if tag != PHRASE]))
        for depth, label, tag in rows:
            if tag == PHRASE:
                nodes.append(Node(depth, self.phrases[label]))
                continue
            if (piece := next(spelt, None)) is None:
                (piece,) = self.text.spell([label])
            piece = piece.replace(" ", "")
            if tag == CONTINUES:
                nodes[latest] = nodes[latest]._replace(word=f"{nodes[latest].word}{piece}")
            else:
                latest = len(nodes)
                nodes.append(Node(depth, self.tags[tag], piece))
        return Tree.pruned(node for node in nodes if node.word != "")
