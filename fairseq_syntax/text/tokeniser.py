"""Cuts raw text into words as a treebank does, having learnt how from that treebank."""

import json
import random
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property, lru_cache
from itertools import accumulate, pairwise

from fairseq_syntax.errors import InputError
from fairseq_syntax.syntax.graph import Graph, Token
from fairseq_syntax.syntax.tree import Tree
from fairseq_syntax.text.spacing import guess_line, space_like

_EPOCHS = 6
_REACH = 12  # Characters on either side of a place that can bear on it.
# How many characters before and after a place each feature reads.
_WINDOWS = ((1, 0), (0, 1), (1, 1), (2, 0), (0, 2), (2, 1), (1, 2), (2, 2), (3, 1), (1, 3))
_HYPHEN_TAGS = ("HYPH",)
_KINDS = {"Lu": "A", "Lo": "o", "L": "a", "M": "a", "N": "0"}  # By Unicode's category.
_PLAIN = str.maketrans("’‘“”„–—", '\'\'"""--')

# A *chunk* is what lies between spaces. It is cut into tokens, each of which has one word or more.
Chunk = tuple[tuple[str, tuple[str, ...]], ...]
Weights = dict[str, int]


@dataclass(frozen=True)
class Tokeniser:
    """Two averaged perceptrons judge each place between two characters of a chunk.

    Attributes:
        cuts: whether a word ends there, as in `well|-|known`.
        joins: whether its token goes on even so, as in `do|n't`.
        expansions: the words of the tokens that their words do not spell, such as German `im`.
    """

    cuts: Weights
    joins: Weights
    expansions: dict[str, Sequence[str]]

    @classmethod
    def learn(cls, sentences: Iterable[Graph | Tree], language: str) -> "Tokeniser":
        chunks: Counter[tuple[Chunk, bool]] = Counter()
        for sentence in sentences:
            graph = sentence if isinstance(sentence, Graph) else _tokens_of(sentence, language)
            found = [*_chunks(graph)]
            chunks.update((chunk, n == len(found)) for n, chunk in enumerate(found, 1))
        readings: dict[str, Counter[tuple[str, ...]]] = defaultdict(Counter)
        cuts, joins = [], []
        for (chunk, is_last), count in chunks.items():
            text = "".join(token for token, _ in chunk)
            spelt: list[str] = []
            for token, words in chunk:
                readings[token][words] += count
                spelt += words if "".join(words) == token else [token]
            ends = {*accumulate(len(token) for token, _ in chunk)}
            word_ends = {*accumulate(map(len, spelt))}
            for place, features in enumerate(_features(text, is_last), 1):
                cuts += [(features, place in word_ends)] * min(count.bit_length(), 3)
                if place in word_ends:
                    joins.append((features, place not in ends))
        usual = {token: seen.most_common(1)[0][0] for token, seen in readings.items()}
        expansions = {token: [*words] for token, words in usual.items() if "".join(words) != token}
        return cls(_train(cuts), _train(joins), {**expansions})

    def to_json(self) -> str:
        return json.dumps(asdict(self), ensure_ascii=False)

    def __call__(self, line: str) -> Graph:
        """The line's tokens and words, with no heads."""
        chunks = line.split()
        found = [x for n, chunk in enumerate(chunks, 1) for x in self._cut(chunk, n == len(chunks))]
        tokens = tuple(Token(text, len(words), True) for text, words in found)
        return Graph(words=tuple(word for _, words in found for word in words), tokens=tokens)

    @cached_property
    def _cut(self) -> Callable[[str, bool], Chunk]:
        @lru_cache(200_000)
        def cut(text: str, is_last: bool) -> Chunk:
            ends: list[list[int]] = [[0]]  # For each token, where its words begin and end.
            for place, features in enumerate(_features(text, is_last), 1):
                if _says(self.cuts, features):
                    ends[-1].append(place)
                    if not _says(self.joins, features):
                        ends.append([place])
            ends[-1].append(len(text))
            words = ([text[a:b] for a, b in pairwise(token)] for token in ends)
            return tuple(("".join(w), (*self.expansions.get("".join(w), w),)) for w in words)

        return cut


def _tokens_of(tree: Tree, language: str) -> Graph:
    """Brackets do not show the text's spaces, so they are guessed."""
    try:
        nodes = [n for n in space_like(tree, guess_line(tree, language))[0].nodes if n.word]
    except InputError:
        return Graph()
    words = [str(node.word) for node in nodes]
    is_hyphen = [node.label in _HYPHEN_TAGS and node.word in ("-", " -") for node in nodes]
    tokens = (
        Token(word.strip(), 1, after.startswith(" ") and not any(is_hyphen[place : place + 2]))
        for place, (word, after) in enumerate(pairwise([*words, " "]))
    )
    return Graph(words=tuple(word.strip() for word in words), tokens=tuple(tokens))


def _chunks(graph: Graph) -> Iterator[Chunk]:
    chunk, words = [], iter(graph.words)
    for number, token in enumerate(graph.tokens, 1):
        chunk.append((token.text, tuple(next(words) for _ in range(token.size))))
        if token.space_after or number == len(graph.tokens):
            yield tuple(chunk)
            chunk = []


def _features(text: str, is_last: bool) -> Iterator[list[str]]:
    """Those of each place within a chunk. The chunk that ends the line has another end mark."""
    end = "\n" if is_last else " "
    plain = [c.lower()[0] for c in text.translate(_PLAIN)]
    letters = "".join(["\t" * 3, *plain, end * 3])
    kinds = "".join(["\t" * 3, *map(_kind, text), end * 3])
    for i in range(4, len(text) + 3):
        before, after = letters[max(i - _REACH, 2) : i], letters[i : i + _REACH].replace("\n", " ")
        yield [
            "",
            *(f"c{a}{letters[i - a : i + b]}" for a, b in _WINDOWS),
            *(f"k{a}{kinds[i - a : i + b]}" for a, b in _WINDOWS),
            *(f"<{before}{kinds[i]}", f"<{before}|{letters[i]}", f">{kinds[i - 1]}{after}"),
            *(f"l{letters[i - 1]}{kinds[i]}", f"r{kinds[i - 1]}{letters[i]}"),
            f"m{kinds[i - 2]}{letters[i - 1]}{kinds[i]}",
            f"n{kinds[i - 1]}{letters[i]}{kinds[i + 1]}",
        ]


def _kind(character: str) -> str:
    """One letter for a capital, another letter, a digit, or any other character."""
    category = unicodedata.category(character)
    return _KINDS.get(category) or _KINDS.get(category[0], ".")


def _says(weights: Weights, features: list[str]) -> bool:
    return sum(filter(None, map(weights.get, features))) > 0


def _train(examples: list[tuple[list[str], bool]]) -> Weights:
    """The sum of the perceptron's weights over all its steps."""
    weights: Weights = {}
    total: Counter[str] = Counter()
    steps_left, rng = _EPOCHS * len(examples), random.Random(0)
    for _ in range(_EPOCHS):
        rng.shuffle(examples)
        for features, truth in examples:
            if _says(weights, features) != truth:
                for feature in features:
                    weights[feature] = weights.get(feature, 0) + (1 if truth else -1)
                    total[feature] += steps_left if truth else -steps_left
            steps_left -= 1
    return {feature: weight for feature, weight in total.items() if weight}
