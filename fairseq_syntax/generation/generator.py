"""Decodes trees behind the interface of fairseq's SequenceGenerator."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from fairseq import utils
from torch import Tensor

from fairseq_syntax.data.segmenter import SPACE
from fairseq_syntax.data.tree_vocabulary import CONTINUES, PHRASE, TreeVocabulary
from fairseq_syntax.errors import InputError
from fairseq_syntax.generation.beam import BeamSearch
from fairseq_syntax.generation.constraints import Constraints
from fairseq_syntax.generation.ensemble import Ensemble
from fairseq_syntax.generation.greedy import Sampler, pick_best, search_greedily
from fairseq_syntax.generation.hypotheses import Grower
from fairseq_syntax.generation.options import SearchOptions
from fairseq_syntax.generation.reference import score_trees
from fairseq_syntax.generation.trace import Nodes
from fairseq_syntax.models.tree_model import TreeModel
from fairseq_syntax.syntax.tree import Tree

Hypothesis = dict[str, Any]


class TreeSequenceGenerator:
    """Searches for the best trees of a batch, with one model or an ensemble.

    A hypothesis has fairseq's usual keys, `tree`, and the decided `nodes`. Its `tokens` are the
    leaves and an end-of-sentence; a phrase's log-probability is part of the next leaf's score.
    """

    def __init__(
        self, models: Sequence[TreeModel], vocabulary: TreeVocabulary, options: SearchOptions
    ) -> None:
        self.ensemble = Ensemble(models, options.temperature)
        self.vocabulary = vocabulary
        self.options = options
        self.eos, self.pad = vocabulary.words.eos(), vocabulary.words.pad()
        self.parallel = self._is_parallel()
        # Scoring adds words to the dictionary as it goes, so its size is taken from the model.
        self._word_bias = self._bias_words(models[0].decoder.embed_words.num_embeddings)

    @torch.no_grad()
    def generate(
        self,
        models: Sequence[TreeModel],
        sample: Mapping[str, Any],
        prefix_tokens: Tensor | None = None,
        constraints: Tensor | None = None,
    ) -> list[list[Hypothesis]]:
        """Each sentence's hypotheses, best first. As in fairseq, `models` is not used."""
        if prefix_tokens is not None or constraints is not None:
            raise InputError("tree models do not support --prefix-size or --constraints")
        for model in self.ensemble.models:
            model.eval()
        if self.options.score_reference:
            trees = score_trees(self.ensemble, sample)
            sentences = list(range(len(trees)))
        else:
            sentences, trees = self._search(sample["net_input"])
        sources = sample["net_input"]["src_tokens"].cpu()
        results: list[list[Hypothesis]] = [[] for _ in sources]
        for sentence, nodes in zip(sentences, trees):
            results[sentence].append(self._hypothesis(nodes, sources[sentence]))
        return [sorted(found, key=lambda h: -h["score"].item()) for found in results]

    def _is_parallel(self) -> bool:
        options = self.options
        possible = not self.ensemble.reads_words and (options.beam == 1 or options.sampling)
        if options.tree_order == "parallel" and not possible:
            raise InputError(
                "--tree-order parallel needs --beam 1 or --sampling, "
                "and a model without word context"
            )
        return possible and options.tree_order != "left-to-right"

    def _bias_words(self, size: int) -> Tensor:
        words = self.vocabulary.words
        bias = torch.zeros(2, size)
        bias[:, words.unk()] = -self.options.unkpen
        bias[:, [words.bos(), words.pad(), words.eos()]] = -torch.inf
        if SPACE in words:
            bias[0, words.index(SPACE)] = -torch.inf  # A bare space needs the rest of its word.
        return bias

    def _search(self, net_input: Mapping[str, Any]) -> tuple[list[int], list[Nodes]]:
        options = self.options
        grower = Grower(self.ensemble, net_input, self.eos, bool(options.print_alignment))
        constraints = self._constraints(net_input["src_lengths"])
        if options.sampling or options.beam == 1:
            sampler = Sampler(options.sampling_topk, options.sampling_topp)
            pick = sampler if options.sampling else pick_best
            finished = search_greedily(grower, constraints, pick, options.beam, self.parallel)
        else:
            beam, reward = options.beam, options.leaf_reward
            finished = BeamSearch(grower, constraints, beam, reward, self._normalise).run()
        if finished.sentence.unique().numel() < len(grower.roots):
            raise InputError("the model's scores are not numbers: its training has diverged")
        trees = grower.trace.trees(finished.latest.tolist(), self.parallel)
        return finished.sentence.tolist(), trees

    def _constraints(self, source_lengths: Tensor) -> Constraints:
        """Caps follow each sentence's own length, so that its batch does not change its output."""
        options = self.options
        fewest = torch.full_like(source_lengths, max(options.min_len, 1))
        most = (options.max_len_a * source_lengths.double() + options.max_len_b).long()
        if options.match_source_len:
            fewest = most = (source_lengths - 1).clamp(min=1)
        most = most.clamp(max=options.max_target_positions - 1).maximum(fewest)
        return Constraints(fewest, most, options.max_tree_depth, self._word_bias.to(most.device))

    def _normalise(self, score: Tensor, leaves: Tensor) -> Tensor:
        """As in fairseq, the length counts the end-of-sentence."""
        return score if self.options.unnormalized else score / (leaves + 1) ** self.options.lenpen

    def _hypothesis(self, nodes: Nodes, source: Tensor) -> Hypothesis:
        leaves = nodes.label[nodes.is_leaf]
        tokens = torch.cat([leaves, leaves.new_tensor([self.eos])])
        next_leaf = nodes.is_leaf.cumsum(dim=0) - nodes.is_leaf.long()
        scores = torch.zeros(len(tokens)).index_add(0, next_leaf, nodes.log_prob)
        hypothesis = {
            "tokens": tokens,
            "score": self._normalise(scores.sum(), torch.tensor(len(leaves))),
            "positional_scores": scores,
            "attention": torch.empty(0),
            "alignment": torch.empty(0),
            "tree": self._tree(nodes),
            "nodes": nodes,
        }
        if self.options.print_alignment:
            # No node stands for the end-of-sentence; it is aligned with the source's.
            attention = torch.cat([nodes.attention[nodes.is_leaf], source.eq(self.eos)[None]])
            soft = self.options.print_alignment == "soft"
            extract = utils.extract_soft_alignment if soft else utils.extract_hard_alignment
            hypothesis["attention"] = attention.t()
            hypothesis["alignment"] = extract(attention, source, tokens, self.pad, self.eos)
        return hypothesis

    def _tree(self, nodes: Nodes) -> Tree:
        """A piece may continue a word only after a sibling leaf, and if it has no space."""
        rows: list[tuple[int, int, int]] = []
        columns = (nodes.depth, nodes.is_leaf, nodes.label, nodes.tag, nodes.continues)
        for depth, is_leaf, label, tag, continues in zip(*(c.tolist() for c in columns)):
            after_leaf = bool(rows) and rows[-1][0] == depth and rows[-1][2] != PHRASE
            if not is_leaf:
                tag = PHRASE
            elif continues and after_leaf and not self.vocabulary.words[label].startswith(SPACE):
                tag = CONTINUES
            rows.append((depth, label, tag))
        return self.vocabulary.decode(rows)
