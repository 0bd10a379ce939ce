"""Say a sentence in German, as words with their Universal Dependencies relations."""

from typing import Literal

from dependencies import Word
from grammar import Clause, Determiner, NounPhrase, Sentence, Subordinate
from lexicon import Kind, Pair

Case = Literal["nom", "acc", "dat"]

# One row a case; the columns are masculine, feminine, neuter and plural. Only locations are in
# the dative and they are never plural, so no noun needs a case ending.
DETERMINERS = {
    Determiner.DEFINITE: {
        "nom": ("der", "die", "das", "die"),
        "acc": ("den", "die", "das", "die"),
        "dat": ("dem", "der", "dem"),
    },
    Determiner.INDEFINITE: {
        "nom": ("ein", "eine", "ein", ""),
        "acc": ("einen", "eine", "ein", ""),
        "dat": ("einem", "einer", "einem"),
    },
    Determiner.DEMONSTRATIVE: {
        "nom": ("dieser", "diese", "dieses", "diese"),
        "acc": ("diesen", "diese", "dieses", "diese"),
        "dat": ("diesem", "dieser", "diesem"),
    },
}
DEFINITE_ENDINGS = {
    "nom": ("e", "e", "e", "en"),
    "acc": ("en", "e", "e", "en"),
    "dat": ("en", "en", "en"),
}
INDEFINITE_ENDINGS = {
    "nom": ("er", "e", "es", "e"),
    "acc": ("en", "e", "es", "e"),
    "dat": ("en", "en", "en"),
}


def realise(sentence: Sentence) -> list[Word]:
    """Order the main clause verb-second, and attach any subordinate clause to it."""
    clause = sentence.main
    root, finite, closing = _verb_second(clause)
    subject = _noun_phrase(clause.subject, "nom", root, "nsubj")
    if isinstance(sentence.fronted, Pair):
        words = [Word(sentence.fronted.de, "ADV", root, "advmod"), finite, *subject]
    elif sentence.fronted:
        words = [*_subordinate(sentence.fronted, root), finite, *subject]
    else:
        words = [*subject, finite]
    words += [*_middle_field(clause, root), *closing]
    if sentence.trailing:
        words += _subordinate(sentence.trailing, root)
    return _finish(words, root)


def _finish(words: list[Word], root: Word) -> list[Word]:
    """Drop the commas at either end, capitalise, and add the full stop."""
    if words[0].form == ",":
        words = words[1:]
    if words[-1].form == ",":
        words = words[:-1]
    words[0].form = words[0].form.capitalize()
    return [*words, Word(".", "PUNCT", root, "punct")]


def _verb_second(clause: Clause) -> tuple[Word, Word, list[Word]]:
    """Return a main clause's root, its finite verb and the words that close it."""
    if clause.auxiliary:
        root, auxiliary = _verb_final(clause, None, "root")
        return root, auxiliary, [root]
    root = Word(_verb_form(clause), "VERB", None, "root")
    particle = clause.verb.particle
    return root, root, [Word(particle, "ADP", root, "compound:prt")] if particle else []


def _verb_final(clause: Clause, head: Word | None, deprel: str) -> list[Word]:
    """Return the main verb, joined to its particle, and then any auxiliary."""
    verb = Word(clause.verb.particle + _verb_form(clause), "VERB", head, deprel)
    if clause.auxiliary:
        return [verb, Word(clause.auxiliary.de[clause.subject.plural], "AUX", verb, "aux")]
    return [verb]


def _verb_form(clause: Clause) -> str:
    forms = clause.verb.de
    if clause.perfect:
        return forms.participle
    return forms.infinitive if clause.auxiliary or clause.subject.plural else forms.singular


def _middle_field(clause: Clause, verb: Word) -> list[Word]:
    """Order adverb, object and location; an indefinite object goes last."""
    adverb = [Word(clause.adverb.de, "ADV", verb, "advmod")] if clause.adverb else []
    location = []
    if clause.location:
        *modifiers, place = _noun_phrase(clause.location.place, "dat", verb, "obl")
        location = [Word(clause.location.preposition.de, "ADP", place, "case"), *modifiers, place]
    if not clause.object:
        return adverb + location
    object_ = _noun_phrase(clause.object, "acc", verb, "obj")
    if clause.object.determiner is Determiner.INDEFINITE:
        return adverb + location + object_
    return adverb + object_ + location


def _subordinate(subordinate: Subordinate, head: Word) -> list[Word]:
    clause = subordinate.clause
    verbs = _verb_final(clause, head, "advcl")
    verb = verbs[0]
    conjunction = Word(subordinate.conjunction.de, "SCONJ", verb, "mark")
    subject = _noun_phrase(clause.subject, "nom", verb, "nsubj")
    return _in_commas([conjunction, *subject, *_middle_field(clause, verb), *verbs], verb)


def _relative(clause: Clause, antecedent: NounPhrase, head: Word) -> list[Word]:
    verbs = _verb_final(clause, head, "acl:relcl")
    verb = verbs[0]
    pronouns, column = DETERMINERS[Determiner.DEFINITE], _column(antecedent)
    if antecedent.noun.kind is Kind.PERSON:
        pronoun = Word(pronouns["nom"][column], "PRON", verb, "nsubj")
        rest = _middle_field(clause, verb)
    else:
        pronoun = Word(pronouns["acc"][column], "PRON", verb, "obj")
        rest = _noun_phrase(clause.subject, "nom", verb, "nsubj")
    return _in_commas([pronoun, *rest, *verbs], verb)


def _in_commas(words: list[Word], head: Word) -> list[Word]:
    return [Word(",", "PUNCT", head, "punct"), *words, Word(",", "PUNCT", head, "punct")]


def _noun_phrase(phrase: NounPhrase, case: Case, head: Word, deprel: str) -> list[Word]:
    noun = Word(phrase.noun.de[phrase.plural], "NOUN", head, deprel)
    column = _column(phrase)
    words = []
    if determiner := DETERMINERS[phrase.determiner][case][column]:
        words.append(Word(determiner, "DET", noun, "det"))
    if phrase.adjective:
        indefinite = phrase.determiner is Determiner.INDEFINITE
        ending = (INDEFINITE_ENDINGS if indefinite else DEFINITE_ENDINGS)[case][column]
        words.append(Word(phrase.adjective.de + ending, "ADJ", noun, "amod"))
    words.append(noun)
    if phrase.relative:
        words += _relative(phrase.relative, phrase, noun)
    return words


def _column(phrase: NounPhrase) -> int:
    return 3 if phrase.plural else "mfn".index(phrase.noun.gender)
