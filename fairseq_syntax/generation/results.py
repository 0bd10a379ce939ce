"""Decided nodes to the hypotheses that fairseq's commands print."""

from collections.abc import Callable, Mapping, Sequence
from itertools import chain, repeat
from typing import Any

import torch
from fairseq import utils
from torch import Tensor

from fairseq_syntax.data.annotations.tree_vocabulary import CONTINUES, PHRASE, TreeVocabulary
from fairseq_syntax.generation.options import SearchOptions
from fairseq_syntax.generation.steering.steering import Steering
from fairseq_syntax.generation.tree_search.trace import Nodes
from fairseq_syntax.syntax.template import top_phrases
from fairseq_syntax.syntax.tree import Tree

Hypothesis = dict[str, Any]
Joins = Callable[[list[str]], list[bool]]  # Finds the pieces that cannot begin a word.

NOT_FOUND = (
    "no output was found that has all that was asked for: the template, prefix, terms, limits on "
    "length and --no-repeat-ngram-size may disagree, or --beam may be too narrow"
)


class Reporter:
    """Describes the trees that were found for a batch.

    Attributes:
        sources: [B, S], its tokens.
        anchors: for an encoder with BERT, the source token that each of its states stands for.
    """

    def __init__(
        self,
        vocabulary: TreeVocabulary,
        options: SearchOptions,
        net_input: Mapping[str, Any],
        joins: Joins | None,
    ) -> None:
        self.vocabulary, self.options, self.joins = vocabulary, options, joins
        self.sources = net_input["src_tokens"].cpu()
        is_folded = options.print_alignment and "graph" in net_input
        self.anchors = net_input["graph"]["anchors"].cpu() if is_folded else None

    def hypothesis(
        self, sentence: int, steering: Steering, nodes: Nodes, scores: Tensor | None
    ) -> Hypothesis:
        """`scores` are those of its tokens. Without them, a phrase's goes to the next leaf."""
        words = self.vocabulary.words
        if self.anchors is not None:
            anchors = self.anchors[sentence, : nodes.attention.size(1)]
            folded = torch.zeros(len(nodes.label), self.sources.size(1))
            nodes = nodes._replace(attention=folded.index_add(1, anchors, nodes.attention))
        leaves = nodes.label[nodes.is_leaf].tolist()
        leaves[: len(steering.leaves)] = steering.leaves  # Some may be unknown to the model.
        spellings = self.vocabulary.text.spell(leaves)
        spellings[: len(steering.spellings)] = steering.spellings
        if scores is None:
            totals = nodes.log_prob.cumsum(dim=0)[nodes.is_leaf]
            scores = totals.diff(prepend=torch.zeros(1), append=totals[-1:])
        hypothesis = empty_hypothesis(words.eos()) | {
            "tokens": torch.tensor([*leaves, words.eos()]),
            "score": self.options.normalise(scores.sum(), len(leaves)),
            "positional_scores": scores.clone(),  # fairseq's commands change it in place.
            "text": self.vocabulary.text.join(spellings),
            "spellings": spellings,
            "tree": self._tree(nodes, spellings, steering),
            "nodes": nodes,
        }
        if self.options.print_alignment:
            source, tokens = self.sources[sentence], hypothesis["tokens"]
            # No node stands for the end-of-sentence; it is aligned with the source's.
            attention = torch.cat([nodes.attention[nodes.is_leaf], source.eq(words.eos())[None]])
            soft = self.options.print_alignment == "soft"
            extract = utils.extract_soft_alignment if soft else utils.extract_hard_alignment
            hypothesis["attention"] = attention.t()
            hypothesis["alignment"] = extract(attention, source, tokens, words.pad(), words.eos())
        return hypothesis

    def _tree(self, nodes: Nodes, spellings: list[str], steering: Steering) -> Tree:
        """The model lets a piece continue a word only after a sibling leaf, and with no space.

        Moving a free piece into its word could empty one of a template's phrases.
        """
        rows: list[tuple[int, int, int]] = []
        joins = self.joins(spellings) if self.joins and not steering.template else steering.joins
        pieces = zip(spellings, chain(joins, repeat(False)))
        columns = nodes.depth, nodes.is_leaf, nodes.label, nodes.tag, nodes.continues
        for depth, is_leaf, label, tag, continues in torch.stack(columns, dim=1).tolist():
            after_leaf = bool(rows) and rows[-1][0] == depth and rows[-1][2] != PHRASE
            if not is_leaf:
                tag = PHRASE
            else:
                spelling, must_join = next(pieces)
                may_join = after_leaf and not spelling.startswith(" ")
                tag = CONTINUES if must_join or (may_join and continues) else tag
            rows.append((depth, label, tag))
        return self.vocabulary.decode(rows, spellings)


def empty_hypothesis(eos: int) -> Hypothesis:
    """What stands in the place of an output that has no words, and so no tree and no score."""
    return {
        "tokens": torch.tensor([eos]),
        "score": torch.tensor(-torch.inf),
        "positional_scores": torch.tensor([-torch.inf]),
        "attention": torch.empty(0),
        "alignment": torch.empty(0),
        "text": "",
        "tree": Tree(),
    }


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
