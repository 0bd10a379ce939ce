"""Meets a template for a rare shape by editing the model's own plain translation.

A mask makes a model front some phrase, but it may choose a poor one, or say it twice. A phrase that
is moved in a finished tree is said once.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import zip_longest
from operator import itemgetter

from torch import Tensor

from fairseq_syntax.data.vocabularies import Vocabularies
from fairseq_syntax.errors import InputError
from fairseq_syntax.generation.options import SearchOptions
from fairseq_syntax.generation.results import Hypothesis, distinct_shapes
from fairseq_syntax.generation.steering import IDLE, Steering
from fairseq_syntax.syntax.edits import (
    EDITED_LABELS,
    FRONTED_CLAUSE,
    PLAIN_CLAUSE,
    asks_for_an_edit,
    rare_shapes,
)
from fairseq_syntax.syntax.spacing import space_like
from fairseq_syntax.syntax.template import fits

Search = Callable[[list[Steering]], list[list[Hypothesis]]]

_RULED_OUT_BY = ("no_template_edits", "sampling", "constraints", "score_reference", "prefix_size")


def with_rewrites(
    search: Search,
    steering: list[Steering],
    source_lengths: Tensor,
    options: SearchOptions,
    vocabularies: Vocabularies,
) -> list[list[Hypothesis]]:
    """What the search finds, with an edit first where one fits the template and the flags.

    A list of shapes gets a fronted phrase, since the search seldom finds that shape by itself.
    """
    results = search(steering)
    if (
        any(getattr(options, flag) for flag in _RULED_OUT_BY)
        or not {*vocabularies.require_trees().phrases} >= EDITED_LABELS
    ):
        return results
    wanted = steering
    if options.distinct_shapes and options.nbest > 1:
        fronted = Steering.from_template(FRONTED_CLAUSE, vocabularies)
        wanted = [fronted if given == Steering() else given for given in steering]
    edits = _find_edits(search, wanted, vocabularies)
    for found, given, own, length in zip(results, steering, edits, source_lengths):
        allowed = (edit for edit in own if _keeps_to_flags(edit, length, options))
        if edit := max(allowed, key=itemgetter("score"), default=None):
            found[:] = [other for other in found if other["text"] != edit["text"]]
            better = sum(other["score"] > edit["score"] for other in found)
            found.insert(0 if given.template else min(better, options.nbest - 1), edit)
            found[:] = distinct_shapes(found, given) if options.distinct_shapes else found
            del found[options.beam :]
    return results


def _find_edits(
    search: Search, steering: Sequence[Steering], vocabularies: Vocabularies
) -> list[list[Hypothesis]]:
    """For each sentence of a batch, the edits that fit its template, with the model's scores."""
    is_asked = [asks_for_an_edit(given.template) and not given.leaves for given in steering]
    scored: list[list[Hypothesis]] = [[] for _ in steering]
    if not any(is_asked):
        return scored
    plain = search([Steering.from_template(PLAIN_CLAUSE, vocabularies)] * len(steering))
    edits = [
        [*_fitting(found[0], given, vocabularies)] if asked else []
        for found, given, asked in zip(plain, steering, is_asked)
    ]
    for turn in zip_longest(*edits, fillvalue=IDLE):
        for own, edit, (best, *_) in zip(scored, turn, search([*turn])):
            if edit is not IDLE:
                own.append(best)
    return scored


def _keeps_to_flags(edit: Hypothesis, source_length: Tensor, options: SearchOptions) -> bool:
    """An edit is scored as given words, which the search does not hold to its limits."""
    leaves, size = edit["tokens"][:-1].tolist(), options.no_repeat_ngram_size
    fewest, most = options.leaf_limits(source_length)
    grams = [*zip(*(leaves[start:] for start in range(size)))]
    return (
        int(fewest) <= len(leaves) <= int(most)
        and edit["tree"].depth <= options.max_tree_depth
        and len({*grams}) == len(grams)
    )


def _fitting(plain: Hypothesis, given: Steering, vocabularies: Vocabularies) -> Iterator[Steering]:
    """Each edit that fits, as a template with no holes."""
    for edit in rare_shapes(space_like(plain["tree"], plain["text"])[0], surest=True):
        tree = edit.with_words(word.strip(" ") for word in edit.words)
        if fits(tree, given.template):
            with suppress(InputError):  # The model may lack a capital, or a tag.
                yield Steering.from_template(str(tree), vocabularies)
