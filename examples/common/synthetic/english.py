"""Say a sentence in English, as a Penn Treebank tree without traces or function tags."""

from constituents import Leaf, Phrase, Tree, leaves
from grammar import Clause, Determiner, NounPhrase, Sentence, Subordinate
from lexicon import TIME_ADVERBS, Kind, Pair


def realise(sentence: Sentence) -> Phrase:
    """Build the tree. What German puts first stays first, but the subject precedes the verb."""
    opening: list[Tree] = []
    if isinstance(sentence.fronted, Pair):
        opening = [_adverb(sentence.fronted)]
    elif sentence.fronted:
        opening = [_subordinate(sentence.fronted), Leaf(",", ",")]
    subject = _noun_phrase(sentence.main.subject)
    predicate = _predicate(sentence.main, trailing=sentence.trailing)
    tree = Phrase("ROOT", Phrase("S", *opening, subject, *predicate, Leaf(".", ".")))
    first = leaves(tree)[0]
    first.word = first.word.capitalize()
    return tree


def _predicate(
    clause: Clause, *, trailing: Subordinate | None = None, with_object: bool = True
) -> list[Phrase | None]:
    """Return the children of S that follow the subject."""
    adverb = _adverb(clause.adverb) if clause.adverb else None
    early, late = (None, adverb) if clause.adverb in TIME_ADVERBS else (adverb, None)
    location = None
    if clause.location:
        preposition = Leaf("IN", clause.location.preposition.en)
        location = Phrase("PP", preposition, _noun_phrase(clause.location.place))
    verb_phrase = Phrase(
        "VP",
        _verb(clause),
        _noun_phrase(clause.object) if clause.object and with_object else None,
        location,
        late,
        _subordinate(trailing) if trailing else None,
    )
    if not clause.auxiliary:
        return [early, verb_phrase]
    plural = clause.subject.plural
    tag = ("VBZ", "VBP")[plural] if clause.perfect else "MD"
    return [Phrase("VP", Leaf(tag, clause.auxiliary.en[plural]), early, verb_phrase)]


def _verb(clause: Clause) -> Leaf:
    forms = clause.verb.en
    if clause.perfect:
        return Leaf("VBN", forms.participle)
    if clause.auxiliary:
        return Leaf("VB", forms.infinitive)
    return Leaf("VBP", forms.infinitive) if clause.subject.plural else Leaf("VBZ", forms.singular)


def _adverb(adverb: Pair) -> Phrase:
    if adverb.en == "today":  # A noun in the Penn Treebank.
        return Phrase("NP", Leaf("NN", adverb.en))
    return Phrase("ADVP", Leaf("RB", adverb.en))


def _subordinate(subordinate: Subordinate) -> Phrase:
    clause = subordinate.clause
    body = Phrase("S", _noun_phrase(clause.subject), *_predicate(clause))
    return Phrase("SBAR", Leaf("IN", subordinate.conjunction.en), body)


def _relative(clause: Clause, antecedent: NounPhrase) -> Phrase:
    if antecedent.noun.kind is Kind.PERSON:
        pronoun = Leaf("WP", "who")
        body = Phrase("S", *_predicate(clause))
    else:
        pronoun = Leaf("WDT", "that")
        body = Phrase("S", _noun_phrase(clause.subject), *_predicate(clause, with_object=False))
    return Phrase("SBAR", Phrase("WHNP", pronoun), body)


def _noun_phrase(phrase: NounPhrase) -> Phrase:
    noun = Leaf("NNS" if phrase.plural else "NN", phrase.noun.en[phrase.plural])
    adjective = Leaf("JJ", phrase.adjective.en) if phrase.adjective else None
    base = Phrase("NP", _determiner(phrase, (adjective or noun).word), adjective, noun)
    return Phrase("NP", base, _relative(phrase.relative, phrase)) if phrase.relative else base


def _determiner(phrase: NounPhrase, next_word: str) -> Leaf | None:
    if phrase.determiner is Determiner.DEFINITE:
        return Leaf("DT", "the")
    if phrase.determiner is Determiner.DEMONSTRATIVE:
        return Leaf("DT", "these" if phrase.plural else "this")
    if phrase.plural:
        return None
    # Spelling decides, so the lexicon must hold no word like "hour" or "university".
    return Leaf("DT", "an" if next_word[0] in "aeiou" else "a")
