"""Decided nodes to the hypotheses that fairseq's commands print."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, chain, compress, pairwise, repeat
from typing import Any, NamedTuple

import numpy as np
import torch
from fairseq import utils
from torch import Tensor

from fairseq_syntax.data.tree_vocabulary import CONTINUES, PHRASE, TreeVocabulary
from fairseq_syntax.generation.options import SearchOptions
from fairseq_syntax.generation.steering import Steering
from fairseq_syntax.generation.trace import Forest, Nodes
from fairseq_syntax.syntax.template import top_phrases
from fairseq_syntax.syntax.tree import Tree

Hypothesis = dict[str, Any]
Joins = Callable[[list[str]], list[bool]]  # Finds the pieces that cannot begin a word.


class _Found(NamedTuple):
    """One tree in plain lists, so that a whole batch needs only a few calls to torch."""

    nodes: Nodes
    rows: list[list[int]]  # (depth, is a leaf, label, tag, continues) of each node
    tokens: list[int]
    scores: list[float]  # of the tokens
    spellings: list[str]


@dataclass(frozen=True)
class Reporter:
    """Describes the trees that were found for a batch, whose source tokens are `sources` [B, S]."""

    vocabulary: TreeVocabulary
    options: SearchOptions
    sources: Tensor
    steering: Sequence[Steering]
    joins: Joins | None = None

    def hypotheses(self, forest: Forest) -> list[list[Hypothesis]]:
        """Each sentence's, best first."""
        lists: list[list[_Found]] = [[] for _ in self.steering]
        for sentence, one in zip(forest.sentences, self._unpack(forest)):
            lists[sentence].append(one)
        lists = [*map(self._rank, lists, self.steering)]
        found = [*chain(*lists)]
        sizes = [len(one.tokens) for one in found]
        tensors = zip(
            torch.tensor([token for one in found for token in one.tokens]).split(sizes),
            torch.tensor([score for one in found for score in one.scores]).split(sizes),
            torch.tensor([*map(self._score, found)]).unbind(),
        )
        nothing = torch.empty(0)
        results = [
            [self._hypothesis(sentence, one, *next(tensors), nothing) for one in own]
            for sentence, own in enumerate(lists)
        ]
        return (
            [*map(distinct_shapes, results, self.steering)]
            if self.options.distinct_shapes
            else results
        )

    def _unpack(self, forest: Forest) -> Iterator[_Found]:
        n = forest.nodes
        rows = torch.stack([n.depth, n.is_leaf, n.label, n.tag, n.continues], dim=1).tolist()
        log_probs, spans = n.log_prob.tolist(), pairwise(accumulate(forest.sizes, initial=0))
        for sentence, nodes, (start, stop) in zip(forest.sentences, forest.trees(), spans):
            own, steering = rows[start:stop], self.steering[sentence]
            is_leaf = [row[1] for row in own]
            leaves = [row[2] for row in compress(own, is_leaf)]
            leaves[: len(steering.leaves)] = steering.leaves  # Some may be unknown to the model.
            spellings = self.vocabulary.text.spell(leaves)
            spellings[: len(steering.spellings)] = steering.spellings
            totals = compress(accumulate(log_probs[start:stop]), is_leaf)
            scores = [after - before for before, after in pairwise([0.0, *totals])]
            yield _Found(
                nodes, own, [*leaves, self.vocabulary.words.eos()], [*scores, 0.0], spellings
            )

    def _rank(self, found: list[_Found], steering: Steering) -> list[_Found]:
        if steering.is_complete and not steering.leaves:  # No tree has no words.
            nodes = Nodes(*(column[:0] for column in found[0].nodes))
            return [_Found(nodes, [], found[0].tokens[-1:], [-np.inf], [])]
        found = sorted(found, key=self._score, reverse=True)
        trees: dict[object, _Found] = {}
        for one in found:  # Samples may be alike, and so may two ways through wildcards.
            trees.setdefault(tuple(tuple(row[:3]) for row in one.rows), one)
        if not self.options.distinct_sentences or self.options.distinct_shapes:
            return found if self.options.sampling else [*trees.values()]
        texts: dict[str, list[_Found]] = {}
        for one in trees.values():
            texts.setdefault(self.vocabulary.text.join(one.spellings), []).append(one)
        for best, *others in texts.values():  # The end-of-sentence gets what the other trees add.
            totals = [sum(one.scores) for one in (best, *others)]
            best.scores[-1] = float(np.logaddexp.reduce(totals)) - totals[0]
        return sorted((best for best, *_ in texts.values()), key=self._score, reverse=True)

    def _score(self, found: _Found) -> float:
        return self.options.normalise(sum(found.scores), len(found.spellings))

    def _hypothesis(
        self,
        sentence: int,
        found: _Found,
        tokens: Tensor,
        scores: Tensor,
        score: Tensor,
        nothing: Tensor,
    ) -> Hypothesis:
        hypothesis = {
            "tokens": tokens,
            "score": score,
            "positional_scores": scores,
            "attention": nothing,
            "alignment": nothing,
            "text": self.vocabulary.text.join(found.spellings),
            "spellings": found.spellings,
            "tree": self._tree(found, self.steering[sentence]),
            "nodes": found.nodes,
        }
        if self.options.print_alignment:
            words, nodes, source = self.vocabulary.words, found.nodes, self.sources[sentence]
            # No node stands for the end-of-sentence; it is aligned with the source's.
            attention = torch.cat([nodes.attention[nodes.is_leaf], source.eq(words.eos())[None]])
            soft = self.options.print_alignment == "soft"
            extract = utils.extract_soft_alignment if soft else utils.extract_hard_alignment
            hypothesis["attention"] = attention.t()
            hypothesis["alignment"] = extract(attention, source, tokens, words.pad(), words.eos())
        return hypothesis

    def _tree(self, found: _Found, steering: Steering) -> Tree:
        """The model lets a piece continue a word only after a sibling leaf, and with no space.

        Moving a free piece into its word could empty one of a template's phrases.
        """
        rows: list[tuple[int, int, int]] = []
        joins = self.joins(found.spellings) if self.joins and not steering.steps else steering.joins
        pieces = zip(found.spellings, chain(joins, repeat(False)))
        for depth, is_leaf, label, tag, continues in found.rows:
            after_leaf = bool(rows) and rows[-1][0] == depth and rows[-1][2] != PHRASE
            if not is_leaf:
                tag = PHRASE
            else:
                spelling, must_join = next(pieces)
                may_join = after_leaf and not spelling.startswith(" ")
                tag = CONTINUES if must_join or (may_join and continues) else tag
            rows.append((depth, label, tag))
        return self.vocabulary.decode(rows, found.spellings)


def distinct_shapes(hypotheses: Sequence[Hypothesis], steering: Steering) -> list[Hypothesis]:
    """The first with each top of the tree.

    Unless the words are given, other brackets around the same sentence do not count. Two sentences
    are the same if, but for punctuation, they have the same words or the same tags.
    """
    kept = []
    seen: set[object] = set()
    for hypothesis in hypotheses:
        tree = hypothesis["tree"]
        keys: set[object] = {top_phrases(tree)}
        if not steering.is_complete:
            words = [node for node in tree.nodes if node.has_letters]
            keys |= {"".join(node.word for node in words), (*(node.label for node in words),)}
        if not keys & seen:
            kept.append(hypothesis)
            seen |= keys
    return kept
