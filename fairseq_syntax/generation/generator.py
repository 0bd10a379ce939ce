"""Decodes trees behind the interface of fairseq's SequenceGenerator."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor

from fairseq_syntax.data.tree_vocabulary import TreeVocabulary
from fairseq_syntax.errors import InputError
from fairseq_syntax.generation.beam import Strategy
from fairseq_syntax.generation.constraints import Constraints
from fairseq_syntax.generation.decoder import TreeNetwork
from fairseq_syntax.generation.ensemble import Ensemble
from fairseq_syntax.generation.greedy import Sampler, pick_best
from fairseq_syntax.generation.hypotheses import Hypotheses
from fairseq_syntax.generation.options import SearchOptions
from fairseq_syntax.generation.parallel import search_in_parallel
from fairseq_syntax.generation.plan import Plan
from fairseq_syntax.generation.reference import score_trees
from fairseq_syntax.generation.results import Hypothesis, Reporter
from fairseq_syntax.generation.retries import with_retries
from fairseq_syntax.generation.search import Search
from fairseq_syntax.generation.steering import Steering
from fairseq_syntax.generation.terms import NEEDS_TERMS, Terms
from fairseq_syntax.generation.trace import Forest
from fairseq_syntax.generation.word_rules import Bans, WordRules
from fairseq_syntax.syntax.word_joins import ENGLISH_CLITICS, find_joins

_MARGIN = 0.6  # In nats for each place of the beam. It spares a tenth of the work at beam 5.
_LEAST_SHARED = 8  # The places in a beam that groups share.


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
        self._bans = Bans.of(vocabulary, sizes.pop(), options.unkpen)

    @torch.no_grad()
    def generate(
        self,
        models: Sequence[TreeNetwork],
        sample: Mapping[str, Any],
        prefix_tokens: Tensor | None = None,
        constraints: Tensor | None = None,
    ) -> list[list[Hypothesis]]:
        """Each sentence's hypotheses, best first. As in fairseq, `models` is not used."""
        for model in self.ensemble.models:
            model.eval()
        steering = [*map(self._with_joins, self._steering(sample, prefix_tokens))]
        if self.options.constraints and constraints is None:
            raise InputError(NEEDS_TERMS)
        search = partial(self._hypotheses, sample, constraints)
        if constraints is not None or self.options.score_reference:
            return search(steering, self.options.leaf_reward)
        return with_retries(search, steering, sample["net_input"]["src_lengths"], self.options)

    def _hypotheses(
        self,
        sample: Mapping[str, Any],
        constraints: Tensor | None,
        steering: list[Steering],
        reward: float,
    ) -> list[list[Hypothesis]]:
        options, net_input = self.options, sample["net_input"]
        if options.score_reference and "trees" in sample:
            forest = score_trees(self.ensemble, sample)
        else:
            with torch.inference_mode():  # Cheaper calls. What is returned is made outside it.
                forest = self._search(net_input, steering, constraints, reward)
            self._check(forest, steering, constraints is not None)
        sources = net_input["src_tokens"].cpu()
        if options.print_alignment and "graph" in net_input:
            forest = _fold(forest, net_input["graph"]["anchors"], sources.size(1))
        joins = self._joins if self._knows_clitics and not options.score_reference else None
        results = Reporter(self.vocabulary, options, sources, steering, joins).hypotheses(forest)
        return [found[: options.beam] for found in results]

    def _with_joins(self, given: Steering) -> Steering:
        spellings = given.spellings or self.vocabulary.text.spell(given.leaves)
        return replace(given, joins=(*self._joins(spellings),))

    def _check(self, forest: Forest, steering: list[Steering], has_terms: bool) -> None:
        lost = [steering[place] for place in {*range(len(steering))} - {*forest.sentences}]
        asks_more = has_terms or self.options.no_repeat_ngram_size
        if lost and (asks_more or all(given.steps and given.leaves for given in lost)):
            raise InputError(
                "no tree was found that has all that was asked for: the template, prefix, terms "
                "and --no-repeat-ngram-size may disagree, or --beam may be too narrow"
            )
        if lost or forest.nodes.log_prob.isnan().any():
            raise InputError("the model's scores are not numbers: its training has diverged")

    def _is_parallel(self) -> bool:
        options = self.options
        possible = not self.ensemble.reads_words and (options.beam == 1 or options.sampling)
        possible &= not options.no_repeat_ngram_size
        if options.tree_order == "parallel" and not possible:
            raise InputError(
                "--tree-order parallel needs --beam 1 or --sampling, "
                "a model without word context, and no --no-repeat-ngram-size"
            )
        return possible and options.tree_order != "left-to-right"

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
        self,
        net_input: Mapping[str, Any],
        steering: list[Steering],
        packed: Tensor | None,
        reward: float,
    ) -> Forest:
        options, decoder, lengths = self.options, self.ensemble, net_input["src_lengths"]
        is_steered = packed is not None or any(s.steps or s.leaves for s in steering)
        if is_steered and options.tree_order == "parallel":
            raise InputError("a steered tree grows from left to right, not --tree-order parallel")
        device, depth = lengths.device, options.max_tree_depth
        strategy = self._strategy(steering, packed is not None, reward, device)
        sentence = torch.arange(len(lengths), device=device)
        sentence = sentence.repeat_interleave(strategy.size) if strategy.pick else sentence
        room = sum(strategy.widths) * net_input["src_tokens"].size(1)
        steps = decoder.steps(net_input, self.eos, room, not strategy.pick)
        bans = self._bans.on(device)
        plan = Plan(steering, depth, not strategy.pick, device)
        in_order = str(options.constraints) == "ordered"
        terms = None if packed is None else Terms(packed, in_order, sentence)
        limits = Constraints(options, lengths, steering, plan, terms)
        if self.parallel and strategy.pick and not is_steered:
            return search_in_parallel(decoder, steps, sentence, strategy.pick, limits, depth, bans)
        words = WordRules(decoder, bans, steering, plan, options.no_repeat_ngram_size, sentence)
        knows_tops = strategy.distinct == "top"
        hypotheses = Hypotheses(steps, plan, sentence, strategy.reward, room, knows_tops)
        return Search(decoder, hypotheses, limits, words, strategy).run()

    def _strategy(
        self, steering: list[Steering], has_terms: bool, leaf_reward: float, device: torch.device
    ) -> Strategy:
        options, size, count = self.options, self.options.beam, len(steering)
        # Where the length is given, there is nothing for the reward to correct.
        rewards = [leaf_reward * (not given.is_complete) for given in steering]
        reward = torch.tensor(rewards, dtype=torch.double, device=device)
        if options.sampling or (size == 1 and not has_terms):
            sampler = Sampler(options.sampling_topk, options.sampling_topp)
            pick = sampler if options.sampling else pick_best
            return Strategy(size, [size] * count, 0 * reward, options.normalise, pick=pick)
        if options.distinct_shapes:  # Some shapes will turn out to have the same words.
            return Strategy(2 * size, [4 * size] * count, reward, options.normalise, "top")
        shared = max(2 * size, _LEAST_SHARED)
        if options.distinct_sentences:
            return Strategy(size, [shared] * count, reward, options.normalise, "text")
        # A given word is scored only after its phrases have competed, so more of those must stay.
        # To a parser that is told its words, they are all <unk>, and tell it nothing new.
        spells = len(self._bans.spaced) > self.vocabulary.words.nspecial
        needs = (has_terms or s.has_tag_holes or (spells and s.leaves) for s in steering)
        widths = [shared if needs_more else size for needs_more in needs]
        is_free = (not (has_terms or s.steps or s.leaves) for s in steering)
        margin = reward.new_tensor([[_MARGIN * max(size, 5) if x else torch.inf] for x in is_free])
        return Strategy(size, widths, reward, options.normalise, margin=margin)


def _fold(forest: Forest, anchors: Tensor, tokens: int) -> Forest:
    """Move the attention from BERT's pieces and words to the source tokens that they stand for."""
    attention = forest.nodes.attention
    sentence = torch.tensor(forest.sentences).repeat_interleave(torch.tensor(forest.sizes))
    anchors = anchors.cpu()[sentence, : attention.size(1)]
    folded = attention.new_zeros(len(attention), tokens).scatter_add(1, anchors, attention)
    return forest._replace(nodes=forest.nodes._replace(attention=folded))
