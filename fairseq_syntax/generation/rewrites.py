"""Meets a template for a rare shape by editing the model's own plain translation.

A mask makes a model front some phrase, but it may choose a poor one, or say it twice. A phrase that
is moved in a finished tree is said once.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import zip_longest

from fairseq_syntax.data.vocabularies import Vocabularies
from fairseq_syntax.errors import InputError
from fairseq_syntax.generation.options import SearchOptions
from fairseq_syntax.generation.results import Hypothesis
from fairseq_syntax.generation.steering import Steering
from fairseq_syntax.syntax.edits import PLAIN_CLAUSE, asks_for_an_edit, rare_shapes
from fairseq_syntax.syntax.spacing import space_like
from fairseq_syntax.syntax.template import fits

Search = Callable[[list[Steering]], list[list[Hypothesis]]]


def may_rewrite(options: SearchOptions) -> bool:
    """An edit is no sample, need not hold the terms, and may repeat a listed shape."""
    flags = (
        options.no_template_edits,
        options.sampling,
        options.constraints,
        options.distinct_shapes,
    )
    return not any(flags)


def find_rewrites(
    search: Search, steering: Sequence[Steering], vocabularies: Vocabularies
) -> list[Hypothesis | None]:
    """For each sentence of a batch, the edit that fits its template with the best score, if any."""
    is_asked = [asks_for_an_edit(given.template) and not given.leaves for given in steering]
    best: list[Hypothesis | None] = [None] * len(steering)
    if not any(is_asked) or not {"NP", "VP"} <= {*vocabularies.require_trees().phrases}:
        return best
    plain = search([Steering.from_template(PLAIN_CLAUSE, vocabularies)] * len(steering))
    edits = [
        [*_fitting(found[0], given, vocabularies)] if asked else []
        for found, given, asked in zip(plain, steering, is_asked)
    ]
    idle = Steering(is_complete=True)  # It takes one step.
    for turn in zip_longest(*edits, fillvalue=idle):
        for place, (scored, *_) in enumerate(search([*turn])):
            rival = best[place]
            if turn[place] is not idle and (rival is None or scored["score"] > rival["score"]):
                best[place] = scored
    return best


def _fitting(plain: Hypothesis, given: Steering, vocabularies: Vocabularies) -> Iterator[Steering]:
    """Each edit that fits, as a template with no holes."""
    for edit in rare_shapes(space_like(plain["tree"], plain["text"])[0], surest=True):
        tree = edit.with_words(word.strip(" ") for word in edit.words)
        if fits(tree, given.template):
            with suppress(InputError):  # The model may lack a capital, or a tag.
                yield Steering.from_template(str(tree), vocabularies)
