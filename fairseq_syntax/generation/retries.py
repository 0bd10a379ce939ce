"""Searches again for the sentences whose best tree ran on to the limit on length.

A phrase that never closes puts off the dear words that must follow it, so it stays ahead in the
beam until the limit ends it. The leaf reward adds to that lead. With a lower reward, the search
usually finds a tree that ends by itself and has a better score.
"""

from collections.abc import Callable

from torch import Tensor

from fairseq_syntax.generation.options import SearchOptions
from fairseq_syntax.generation.results import Hypothesis
from fairseq_syntax.generation.steering import IDLE, Steering

_STEP = 0.75  # In nats: how much lower each retry's reward is.


def with_retries(
    search: Callable[[list[Steering], float], list[list[Hypothesis]]],
    steering: list[Steering],
    source_lengths: Tensor,
    options: SearchOptions,
) -> list[list[Hypothesis]]:
    """Each sentence's hypotheses, from the first retry that mends it, or else the first search.

    Args:
        search: gives a batch's hypotheses, for its steering and a leaf reward.
        source_lengths: [B].
    """
    results = search(steering, options.leaf_reward)
    if options.beam == 1 or options.sampling:
        return results
    fewest, most = (limit.tolist() for limit in options.leaf_limits(source_lengths))
    ran_on = {
        index
        for index, (best, *_) in enumerate(results)
        if steering[index] == Steering() and fewest[index] < most[index] <= _leaves(best)
    }
    for retry in range(1, options.length_retries + 1):
        if not ran_on:
            break
        only_those = [given if index in ran_on else IDLE for index, given in enumerate(steering)]
        again = search(only_those, options.leaf_reward - retry * _STEP)
        for index in sorted(ran_on):
            old, new = results[index][0], again[index][0]
            if _leaves(new) < most[index] and new["score"] > old["score"]:
                results[index] = again[index]
                ran_on.remove(index)
    return results


def _leaves(hypothesis: Hypothesis) -> int:
    return len(hypothesis["tokens"]) - 1
