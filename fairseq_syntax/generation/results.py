"""Decided nodes to the hypotheses that fairseq's commands print."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import chain, compress, repeat
from typing import Any

import torch
from fairseq import utils
from torch import Tensor

from fairseq_syntax.data.tree_vocabulary import CONTINUES, PHRASE, TreeVocabulary
from fairseq_syntax.generation.options import SearchOptions
from fairseq_syntax.generation.steering import Steering
from fairseq_syntax.generation.trace import Nodes
from fairseq_syntax.syntax.tree import Tree

Hypothesis = dict[str, Any]


@dataclass(frozen=True)
class Reporter:
    """Describes the trees that were found for one sentence, whose tokens are `source` [S]."""

    vocabulary: TreeVocabulary
    options: SearchOptions
    source: Tensor
    steering: Steering
    joins: Callable[[list[str]], list[bool]] | None = None  # The pieces that cannot begin a word.

    def hypotheses(self, trees: Sequence[Nodes]) -> list[Hypothesis]:
        """Best first."""
        if self.steering.is_complete and not self.steering.leaves:
            return [self._impossible(trees[0])]
        found = _best_first([self._hypothesis(nodes) for nodes in trees])
        return self._merged(found) if self.options.distinct_sentences else found

    def _hypothesis(self, nodes: Nodes) -> Hypothesis:
        words, steering = self.vocabulary.words, self.steering
        leaves = [*compress(nodes.label.tolist(), nodes.is_leaf.tolist())]
        leaves[: len(steering.leaves)] = steering.leaves  # Some may be unknown to the model.
        spellings = self.vocabulary.text.spell(leaves)
        spellings[: len(steering.spellings)] = steering.spellings
        tokens = torch.tensor([*leaves, words.eos()])
        next_leaf = nodes.is_leaf.cumsum(dim=0) - nodes.is_leaf.long()
        scores = torch.zeros(len(tokens)).index_add(0, next_leaf, nodes.log_prob)
        hypothesis = {
            "tokens": tokens,
            "score": self.options.normalise(scores.sum(), torch.tensor(len(leaves))),
            "positional_scores": scores,
            "attention": torch.empty(0),
            "alignment": torch.empty(0),
            "text": self.vocabulary.text.join(spellings),
            "spellings": spellings,
            "tree": self._tree(nodes, spellings),
            "nodes": nodes,
        }
        if self.options.print_alignment:
            # No node stands for the end-of-sentence; it is aligned with the source's.
            end = self.source.eq(words.eos())[None]
            attention = torch.cat([nodes.attention[nodes.is_leaf], end])
            soft = self.options.print_alignment == "soft"
            extract = utils.extract_soft_alignment if soft else utils.extract_hard_alignment
            hypothesis["attention"] = attention.t()
            hypothesis["alignment"] = extract(
                attention, self.source, tokens, words.pad(), words.eos()
            )
        return hypothesis

    def _tree(self, nodes: Nodes, spellings: list[str]) -> Tree:
        """The model lets a piece continue a word only after a sibling leaf, and with no space."""
        rows: list[tuple[int, int, int]] = []
        joins = self.joins(spellings) if self.joins else [*self.steering.joins]
        pieces = zip(spellings, chain(joins, repeat(False)))
        columns = (nodes.depth, nodes.is_leaf, nodes.label, nodes.tag, nodes.continues)
        for depth, is_leaf, label, tag, continues in zip(*(c.tolist() for c in columns)):
            after_leaf = bool(rows) and rows[-1][0] == depth and rows[-1][2] != PHRASE
            if not is_leaf:
                tag = PHRASE
            else:
                spelling, must_join = next(pieces)
                may_join = after_leaf and not spelling.startswith(" ")
                tag = CONTINUES if must_join or (may_join and continues) else tag
            rows.append((depth, label, tag))
        return self.vocabulary.decode(rows, spellings)

    def _impossible(self, nodes: Nodes) -> Hypothesis:
        """The result for a given output with no words, which no tree has."""
        hypothesis = self._hypothesis(Nodes(*(column[:0] for column in nodes)))
        never = torch.tensor([-torch.inf])
        return hypothesis | {"score": never[0], "positional_scores": never}

    def _merged(self, found: list[Hypothesis]) -> list[Hypothesis]:
        """Each text once, with its best tree and the summed probability of its different trees.

        What the other trees add is the score of the end-of-sentence.
        """
        texts: dict[str, dict[tuple[int, ...], Hypothesis]] = {}
        for hypothesis in found:
            nodes = hypothesis["nodes"]
            shape = torch.cat([nodes.depth, nodes.is_leaf, nodes.label]).tolist()
            texts.setdefault(hypothesis["text"], {}).setdefault(tuple(shape), hypothesis)
        merged = []
        for trees in texts.values():
            best = next(iter(trees.values()))
            totals = torch.stack([tree["positional_scores"].sum() for tree in trees.values()])
            total = totals.logsumexp(dim=0)
            best["positional_scores"][-1] = total - totals[0]
            best["score"] = self.options.normalise(total, torch.tensor(len(best["tokens"]) - 1))
            merged.append(best)
        return _best_first(merged)


def _best_first(hypotheses: list[Hypothesis]) -> list[Hypothesis]:
    return sorted(hypotheses, key=lambda hypothesis: -hypothesis["score"].item())
