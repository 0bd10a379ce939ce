"""The words of the corpus. Each German lexeme has exactly one English translation."""

from dataclasses import dataclass
from enum import Enum, auto
from typing import Literal

Gender = Literal["m", "f", "n"]


class Kind(Enum):
    """What a noun denotes, which decides the verbs and adjectives that go with it."""

    PERSON = auto()
    FOOD = auto()
    TEXT = auto()
    THING = auto()
    ROOM = auto()
    PLACE = auto()


PERSON, FOOD, TEXT, THING, ROOM, PLACE = Kind


@dataclass(frozen=True)
class Noun:
    """A noun as (singular, plural). Weak nouns such as "Student" are not supported."""

    kind: Kind
    gender: Gender
    de: tuple[str, str]
    en: tuple[str, str]


@dataclass(frozen=True)
class Adjective:
    """An adjective; `de` is the stem that takes the endings."""

    de: str
    en: str
    describes: tuple[Kind, ...]


@dataclass(frozen=True)
class Forms:
    """A verb's third person singular present, infinitive and past participle.

    In both languages the third person plural present equals the infinitive.
    """

    singular: str
    infinitive: str
    participle: str


@dataclass(frozen=True)
class Verb:
    """A main verb; the German forms leave out the separable `particle`."""

    de: Forms
    en: Forms
    objects: tuple[Kind, ...]
    particle: str
    perfect_with_sein: bool


@dataclass(frozen=True)
class Auxiliary:
    """A modal or the auxiliary of the perfect, as (singular, plural)."""

    de: tuple[str, str]
    en: tuple[str, str]


@dataclass(frozen=True)
class Pair:
    """A word that does not inflect."""

    de: str
    en: str


def _noun(kind: Kind, gender: Gender, de: str, en: str) -> Noun:
    de_singular, de_plural = de.split()
    en_singular, en_plural = en.split()
    return Noun(kind, gender, (de_singular, de_plural), (en_singular, en_plural))


def _verb(de: str, en: str, *objects: Kind, sein: bool = False) -> Verb:
    particle, _, forms = de.rpartition("|")
    return Verb(Forms(*forms.split()), Forms(*en.split()), objects, particle, sein)


NOUNS = (
    _noun(PERSON, "m", "Mann Männer", "man men"),
    _noun(PERSON, "m", "Lehrer Lehrer", "teacher teachers"),
    _noun(PERSON, "m", "Arzt Ärzte", "doctor doctors"),
    _noun(PERSON, "m", "Koch Köche", "cook cooks"),
    _noun(PERSON, "m", "Gast Gäste", "guest guests"),
    _noun(PERSON, "m", "Ingenieur Ingenieure", "engineer engineers"),
    _noun(PERSON, "f", "Frau Frauen", "woman women"),
    _noun(PERSON, "f", "Künstlerin Künstlerinnen", "artist artists"),
    _noun(PERSON, "f", "Sängerin Sängerinnen", "singer singers"),
    _noun(PERSON, "f", "Nachbarin Nachbarinnen", "neighbour neighbours"),
    _noun(PERSON, "n", "Kind Kinder", "child children"),
    _noun(PERSON, "n", "Mädchen Mädchen", "girl girls"),
    _noun(FOOD, "m", "Apfel Äpfel", "apple apples"),
    _noun(FOOD, "m", "Kuchen Kuchen", "cake cakes"),
    _noun(FOOD, "f", "Birne Birnen", "pear pears"),
    _noun(FOOD, "f", "Tomate Tomaten", "tomato tomatoes"),
    _noun(FOOD, "n", "Ei Eier", "egg eggs"),
    _noun(TEXT, "m", "Brief Briefe", "letter letters"),
    _noun(TEXT, "m", "Bericht Berichte", "report reports"),
    _noun(TEXT, "f", "Geschichte Geschichten", "story stories"),
    _noun(TEXT, "n", "Buch Bücher", "book books"),
    _noun(TEXT, "n", "Gedicht Gedichte", "poem poems"),
    _noun(THING, "m", "Koffer Koffer", "suitcase suitcases"),
    _noun(THING, "m", "Schirm Schirme", "umbrella umbrellas"),
    _noun(THING, "f", "Tasche Taschen", "bag bags"),
    _noun(THING, "f", "Kiste Kisten", "box boxes"),
    _noun(THING, "n", "Fenster Fenster", "window windows"),
    _noun(ROOM, "m", "Keller Keller", "cellar cellars"),
    _noun(ROOM, "f", "Küche Küchen", "kitchen kitchens"),
    _noun(ROOM, "n", "Büro Büros", "office offices"),
    _noun(ROOM, "n", "Zimmer Zimmer", "room rooms"),
)

# Where something happens: each noun with the preposition it takes.
LOCATIONS = (
    (Pair("in", "in"), _noun(PLACE, "m", "Garten Gärten", "garden gardens")),
    (Pair("in", "in"), _noun(PLACE, "m", "Park Parks", "park parks")),
    (Pair("in", "in"), _noun(PLACE, "f", "Stadt Städte", "city cities")),
    (Pair("in", "in"), _noun(PLACE, "n", "Dorf Dörfer", "village villages")),
    (Pair("in", "in"), _noun(PLACE, "n", "Haus Häuser", "house houses")),
    (Pair("an", "at"), _noun(PLACE, "m", "Bahnhof Bahnhöfe", "station stations")),
    (Pair("an", "at"), _noun(PLACE, "m", "Flughafen Flughäfen", "airport airports")),
    (Pair("auf", "on"), _noun(PLACE, "f", "Insel Inseln", "island islands")),
)

ADJECTIVES = (
    Adjective("alt", "old", (PERSON, FOOD, TEXT, THING, ROOM, PLACE)),
    Adjective("klein", "small", (PERSON, FOOD, THING, ROOM, PLACE)),
    Adjective("groß", "big", (FOOD, THING, ROOM, PLACE)),
    Adjective("neu", "new", (TEXT, THING, ROOM, PLACE)),
    Adjective("schön", "beautiful", (TEXT, THING, ROOM, PLACE)),
    Adjective("jung", "young", (PERSON,)),
    Adjective("müd", "tired", (PERSON,)),
    Adjective("freundlich", "friendly", (PERSON,)),
    Adjective("frisch", "fresh", (FOOD,)),
    Adjective("teur", "expensive", (FOOD, THING)),
    Adjective("lang", "long", (TEXT,)),
    Adjective("leer", "empty", (ROOM,)),
)

VERBS = (
    _verb("schläft schlafen geschlafen", "sleeps sleep slept"),
    _verb("arbeitet arbeiten gearbeitet", "works work worked"),
    _verb("singt singen gesungen", "sings sing sung"),
    _verb("lacht lachen gelacht", "laughs laugh laughed"),
    _verb("wartet warten gewartet", "waits wait waited"),
    _verb("an|kommt kommen gekommen", "arrives arrive arrived", sein=True),
    _verb("ein|kauft kaufen gekauft", "shops shop shopped"),
    _verb("sieht sehen gesehen", "sees see seen", PERSON, THING),
    _verb("besucht besuchen besucht", "visits visit visited", PERSON),
    _verb("findet finden gefunden", "finds find found", PERSON, TEXT, THING),
    _verb("kauft kaufen gekauft", "buys buy bought", FOOD, THING),
    _verb("verkauft verkaufen verkauft", "sells sell sold", FOOD, THING),
    _verb("isst essen gegessen", "eats eat eaten", FOOD),
    _verb("liest lesen gelesen", "reads read read", TEXT),
    _verb("schreibt schreiben geschrieben", "writes write written", TEXT),
    _verb("repariert reparieren repariert", "repairs repair repaired", THING),
    _verb("putzt putzen geputzt", "cleans clean cleaned", THING, ROOM),
    _verb("an|ruft rufen gerufen", "calls call called", PERSON),
    _verb("ein|lädt laden geladen", "invites invite invited", PERSON),
    _verb("auf|macht machen gemacht", "opens open opened", THING),
    _verb("zu|macht machen gemacht", "closes close closed", THING),
    _verb("auf|räumt räumen geräumt", "tidies tidy tidied", ROOM),
    _verb("ab|schließt schließen geschlossen", "locks lock locked", ROOM),
    _verb("aus|wählt wählen gewählt", "chooses choose chosen", FOOD, TEXT, THING),
)

HABEN = Auxiliary(("hat", "haben"), ("has", "have"))
SEIN = Auxiliary(("ist", "sind"), ("has", "have"))
MODALS = (
    Auxiliary(("kann", "können"), ("can", "can")),
    Auxiliary(("muss", "müssen"), ("must", "must")),
    Auxiliary(("soll", "sollen"), ("should", "should")),
    Auxiliary(("darf", "dürfen"), ("may", "may")),
)

# English puts the adverbs of time after the main verb and the others before it.
TIME_ADVERBS = (Pair("heute", "today"), Pair("jetzt", "now"))
ADVERBS = (
    *TIME_ADVERBS,
    Pair("oft", "often"),
    Pair("manchmal", "sometimes"),
    Pair("wahrscheinlich", "probably"),
    Pair("leider", "unfortunately"),
)

CONJUNCTIONS = (
    Pair("weil", "because"),
    Pair("obwohl", "although"),
    Pair("wenn", "if"),
    Pair("während", "while"),
)
