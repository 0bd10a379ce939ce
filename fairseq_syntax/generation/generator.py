"""Decodes trees behind the interface of fairseq's SequenceGenerator."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from fairseq_syntax.data.tree_vocabulary import TreeVocabulary
from fairseq_syntax.errors import InputError
from fairseq_syntax.generation.beam import BeamSearch
from fairseq_syntax.generation.constraints import Constraints
from fairseq_syntax.generation.ensemble import Ensemble, TreeNetwork
from fairseq_syntax.generation.greedy import Sampler, pick_best, search_greedily
from fairseq_syntax.generation.hypotheses import Grower
from fairseq_syntax.generation.options import SearchOptions
from fairseq_syntax.generation.plan import Plan
from fairseq_syntax.generation.reference import score_trees
from fairseq_syntax.generation.results import Hypothesis, Reporter
from fairseq_syntax.generation.steering import ANY, Steering
from fairseq_syntax.generation.trace import Nodes
from fairseq_syntax.syntax.word_joins import ENGLISH_CLITICS, find_joins


class TreeSequenceGenerator:
    """Searches for the best trees of a batch, with one model or an ensemble.

    A hypothesis has fairseq's usual keys, `text`, `tree`, and the decided `nodes`. Its `tokens` are
    the leaves and an end-of-sentence; a phrase's log-probability is part of the next leaf's score.
    A sample may hold `steering`, a list with a Steering for each sentence.

    Args:
        clitics: the words that begin in the middle of letters in the training trees. If they are
            known, no other does in an output. Given text is held to English ones otherwise.
    """

    def __init__(
        self,
        models: Sequence[TreeNetwork],
        vocabulary: TreeVocabulary,
        options: SearchOptions,
        clitics: Collection[str] | None = None,
    ) -> None:
        options.check_for_trees()
        self.ensemble = Ensemble(models, options.temperature)
        self.vocabulary = vocabulary
        self.options = options
        self._knows_clitics = clitics is not None
        self._joins = partial(
            find_joins, clitics={*(ENGLISH_CLITICS if clitics is None else clitics)}
        )
        self.eos, self.pad = vocabulary.words.eos(), vocabulary.words.pad()
        self.parallel = self._is_parallel()
        # A parser that is told each word predicts only <unk>, so the size is the model's.
        sizes = {model.decoder.embed_words.num_embeddings for model in models}
        if len(sizes) > 1:
            raise InputError("an ensemble cannot mix parsers with --next-word on and off")
        self._word_bias = self._bias_words(sizes.pop())

    @torch.no_grad()
    def generate(
        self,
        models: Sequence[TreeNetwork],
        sample: Mapping[str, Any],
        prefix_tokens: Tensor | None = None,
        constraints: Tensor | None = None,
    ) -> list[list[Hypothesis]]:
        """Each sentence's hypotheses, best first. As in fairseq, `models` is not used."""
        if constraints is not None:
            raise InputError("tree models do not support --constraints")
        for model in self.ensemble.models:
            model.eval()
        net_input, steering = sample["net_input"], self._steering(sample, prefix_tokens)
        steering = [*map(self._with_joins, steering)]
        if self.options.score_reference and "trees" in sample:
            sentences, trees = list(range(len(steering))), score_trees(self.ensemble, sample)
        else:
            sentences, trees = self._search(net_input, steering)
        sources = net_input["src_tokens"].cpu()
        found: list[list[Nodes]] = [[] for _ in sources]
        for sentence, nodes in zip(sentences, trees):
            if self.options.print_alignment and "graph" in net_input:
                nodes = _fold(nodes, net_input["graph"]["anchors"][sentence], sources.size(1))
            found[sentence].append(nodes)
        return [
            self._reporter(source, steered).hypotheses(trees)
            for trees, source, steered in zip(found, sources, steering)
        ]

    def _with_joins(self, given: Steering) -> Steering:
        spellings = given.spellings or self.vocabulary.text.spell(given.leaves)
        return replace(given, joins=(*self._joins(spellings),))

    def _reporter(self, source: Tensor, steering: Steering) -> Reporter:
        """Moving a free piece into its word could empty one of a template's phrases."""
        mends = self._knows_clitics and not (steering.steps or self.options.score_reference)
        return Reporter(
            self.vocabulary, self.options, source, steering, self._joins if mends else None
        )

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
        spellings = self.vocabulary.text.spell(range(size))
        # A bare space needs the rest of its word.
        bias[0, [i for i, spelling in enumerate(spellings) if spelling == " "]] = -torch.inf
        return bias

    def _steering(self, sample: Mapping[str, Any], prefixes: Tensor | None) -> list[Steering]:
        if self.options.score_reference and "trees" not in sample:
            prefixes = sample.get("target")
            if prefixes is None:
                raise InputError("--score-reference needs a split with references")
        if prefixes is not None:
            if "steering" in sample:
                raise InputError("the output is steered already, so it cannot follow the reference")
            return [Steering.from_tokens(tokens, self.eos) for tokens in prefixes.tolist()]
        if self.options.prefix_size > 0:
            raise InputError("--prefix-size needs references, so it works in fairseq-generate only")
        return sample.get("steering") or [Steering()] * len(sample["net_input"]["src_tokens"])

    def _search(
        self, net_input: Mapping[str, Any], steering: list[Steering]
    ) -> tuple[list[int], list[Nodes]]:
        options = self.options
        is_steered = any(s.steps or s.leaves for s in steering)
        if is_steered and options.tree_order == "parallel":
            raise InputError("a steered tree grows from left to right, not --tree-order parallel")
        parallel = self.parallel and not is_steered
        grower = Grower(self.ensemble, net_input, self.eos, bool(options.print_alignment), steering)
        plan = grower.plan if grower.has_templates else None
        constraints = self._constraints(net_input["src_lengths"], steering, plan)
        with torch.inference_mode():  # Cheaper calls. What is returned is made outside it.
            if options.sampling or options.beam == 1:
                sampler = Sampler(options.sampling_topk, options.sampling_topp)
                pick = sampler if options.sampling else pick_best
                finished = search_greedily(grower, constraints, pick, options.beam, parallel)
            else:
                # Where the length is given, there is nothing for the reward to correct.
                reward = torch.tensor([options.leaf_reward * (not s.is_complete) for s in steering])
                settings = options.beam, reward, options.normalise, options.distinct_sentences
                finished = BeamSearch(grower, constraints, *settings).run()
        if finished.sentence.unique().numel() < len(grower.roots):
            raise InputError("the model's scores are not numbers: its training has diverged")
        return finished.sentence.tolist(), grower.trace.trees(finished.latest.tolist(), parallel)

    def _constraints(
        self, source_lengths: Tensor, steering: list[Steering], plan: Plan | None
    ) -> Constraints:
        """Caps follow each sentence's own length, so that its batch does not change its output."""
        options, bias = self.options, self._word_bias.to(source_lengths.device)
        fewest = torch.full_like(source_lengths, max(options.min_len, 1))
        most = (options.max_len_a * source_lengths.double() + options.max_len_b).long()
        if options.match_source_len:
            fewest = most = (source_lengths - 1).clamp(min=1)
        most = most.clamp(max=options.max_target_positions - 1)

        given = most.new_tensor([max(len(s.leaves), 1) for s in steering])
        is_complete = most.new_tensor([s.is_complete for s in steering]).bool()
        fewest = torch.where(is_complete, given, fewest.maximum(given))
        most = torch.where(is_complete, given, most.maximum(fewest))
        leaves = None
        if any(s.leaves for s in steering):
            leaves = pad_sequence([most.new_tensor([*s.leaves, ANY]) for s in steering], True, ANY)
            leaves[leaves >= bias.size(1)] = self.vocabulary.words.unk()
        joins = None
        if any(any(s.joins) for s in steering):
            joins = pad_sequence([most.new_tensor([*s.joins, 0, 0]) for s in steering], True).bool()
        return Constraints(fewest, most, options.max_tree_depth, bias, plan, leaves, joins)


def _fold(nodes: Nodes, anchors: Tensor, tokens: int) -> Nodes:
    """Move the attention from BERT's pieces and words to the source tokens that they stand for."""
    anchors = anchors[: nodes.attention.size(1)].cpu()
    folded = nodes.attention.new_zeros(len(nodes.attention), tokens)
    return nodes._replace(attention=folded.index_add(1, anchors, nodes.attention))
