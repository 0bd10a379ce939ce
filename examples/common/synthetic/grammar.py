"""What a sentence says, apart from word order and inflection, and how to draw one at random.

Only persons are subjects, and a relative pronoun is the subject if it stands for a person and
the object otherwise. So a German sentence has one reading even where the cases look alike.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from enum import Enum, auto
from random import Random

import lexicon
from lexicon import Adjective, Auxiliary, Kind, Noun, Pair, Verb


class Determiner(Enum):
    DEFINITE = auto()
    INDEFINITE = auto()
    DEMONSTRATIVE = auto()


@dataclass(frozen=True)
class NounPhrase:
    noun: Noun
    plural: bool
    determiner: Determiner
    adjective: Adjective | None
    relative: Clause | None = None


@dataclass(frozen=True)
class Location:
    preposition: Pair
    place: NounPhrase


@dataclass(frozen=True)
class Clause:
    """A clause. In a relative clause, `subject` or `object` repeats the antecedent."""

    subject: NounPhrase
    verb: Verb
    object: NounPhrase | None
    auxiliary: Auxiliary | None
    adverb: Pair | None = None
    location: Location | None = None

    @property
    def perfect(self) -> bool:
        return self.auxiliary in (lexicon.HABEN, lexicon.SEIN)


@dataclass(frozen=True)
class Subordinate:
    conjunction: Pair
    clause: Clause


@dataclass(frozen=True)
class Sentence:
    """A main clause, opened by `fronted` or else by its subject, and closed by `trailing`."""

    main: Clause
    fronted: Pair | Subordinate | None = None
    trailing: Subordinate | None = None


class Sampler:
    """Draws sentences; the same seed gives the same sequence."""

    def __init__(self, seed: int) -> None:
        self._random = Random(seed)

    def sentence(self) -> Sentence:
        main = self._clause()
        if self._chance(0.35):
            subordinate = Subordinate(self._random.choice(lexicon.CONJUNCTIONS), self._clause())
            if self._chance(0.35):
                return Sentence(main, fronted=subordinate)
            sentence = Sentence(main, trailing=subordinate)
        else:
            sentence = Sentence(self._with_relative(main) if self._chance(0.4) else main)
        if main.adverb and self._chance(0.6):
            return replace(sentence, main=replace(sentence.main, adverb=None), fronted=main.adverb)
        return sentence

    def _clause(self) -> Clause:
        return replace(
            self._clause_about(self._argument(Kind.PERSON)),
            adverb=self._random.choice(lexicon.ADVERBS) if self._chance(0.4) else None,
            location=self._location() if self._chance(0.3) else None,
        )

    def _clause_about(self, topic: NounPhrase) -> Clause:
        """Draw a clause whose subject is `topic` if that is a person, or else whose object is."""
        kind = topic.noun.kind
        if kind is Kind.PERSON:
            verb = self._random.choice(lexicon.VERBS)
            object_ = self._argument(*verb.objects, besides=topic.noun) if verb.objects else None
            return Clause(topic, verb, object_, self._auxiliary(verb))
        verb = self._random.choice([verb for verb in lexicon.VERBS if kind in verb.objects])
        return Clause(self._argument(Kind.PERSON), verb, topic, self._auxiliary(verb))

    def _with_relative(self, clause: Clause) -> Clause:
        """Add a relative clause to one argument; to the object only if no location follows it."""
        if clause.object and not clause.location and self._chance(0.6):
            relative = self._clause_about(clause.object)
            return replace(clause, object=replace(clause.object, relative=relative))
        relative = self._clause_about(clause.subject)
        return replace(clause, subject=replace(clause.subject, relative=relative))

    def _auxiliary(self, verb: Verb) -> Auxiliary | None:
        if self._chance(0.5):
            return None
        if self._chance(0.5):
            return self._random.choice(lexicon.MODALS)
        return lexicon.SEIN if verb.perfect_with_sein else lexicon.HABEN

    def _argument(self, *kinds: Kind, besides: Noun | None = None) -> NounPhrase:
        nouns = [noun for noun in lexicon.NOUNS if noun.kind in kinds and noun is not besides]
        return self._noun_phrase(self._random.choice(nouns), plural=self._chance(0.3))

    def _location(self) -> Location:
        preposition, noun = self._random.choice(lexicon.LOCATIONS)
        return Location(preposition, self._noun_phrase(noun, plural=False))

    def _noun_phrase(self, noun: Noun, plural: bool) -> NounPhrase:
        (determiner,) = self._random.choices(list(Determiner), weights=(6, 3, 1))
        adjectives = [word for word in lexicon.ADJECTIVES if noun.kind in word.describes]
        adjective = self._random.choice(adjectives) if self._chance(0.3) else None
        return NounPhrase(noun, plural, determiner, adjective)

    def _chance(self, probability: float) -> bool:
        return self._random.random() < probability
