"""One interface to BLEU, chrF, RIBES and quality estimation, for the corpus and each sentence."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

import regex
from sacrebleu.metrics import BLEU, CHRF
from sacrebleu.metrics.base import Metric

from fairseq_syntax.errors import InputError
from fairseq_syntax.metrics.quality import QualityModel
from fairseq_syntax.metrics.ribes import RIBES
from fairseq_syntax.text.languages import UNSPACED, is_language, language_code

TITLES = {"bleu": "BLEU", "chrf": "chrF", "ribes": "RIBES", "qe": "QE"}

# Each language that has a tokeniser of its own, its script, and the share of letters that shows it.
_SCRIPTS = (
    ("ja", r"[\p{Hiragana}\p{Katakana}]", 0.1),
    ("ko", r"\p{Hangul}", 0.3),
    ("zh", r"\p{Han}", 0.3),
    ("th", rf"[{UNSPACED}]", 0.3),  # Thai stands for every other script without spaces.
)
_WITH_OWN_TOKENISER = {"ja": "ja-mecab", "ko": "ko-mecab", "zh": "zh"}
_BY_CHARACTER = ("th", "lo", "km", "my", "bo", "dz", "ii", "yue", "lzh", "wuu")


@dataclass(frozen=True)
class Scores:
    """0 to 100, except that QE is on its model's scale. Corpus BLEU and chrF are not means."""

    corpus: float
    sentences: list[float]
    signature: str
    sentence_signature: str


@dataclass(frozen=True)
class Scorer:
    """Scores any system's translations of one test set.

    Args:
        references: one list of sentences for each reference file.
        language: of the translations; it picks the tokeniser. By default their references' script
            does.
        tokenizer: the name of one of sacrebleu's, in place of the language's.
        sources, quality_model: for `qe`.
        lowercase: BLEU and chrF ignore case, as RIBES always does.
    """

    references: Sequence[Sequence[str]] = ()
    language: str | None = None
    tokenizer: str | None = None
    sources: Sequence[str] | None = None
    quality_model: QualityModel | None = None
    lowercase: bool = False

    def score(self, name: str, hypotheses: Sequence[str]) -> Scores:
        """`name` is bleu, chrf, ribes or qe."""
        for lines in filter(None, (*self.references, self.sources)):
            if len(lines) != len(hypotheses):
                raise InputError(f"{len(hypotheses):,} translations of {len(lines):,} sentences")
        if name == "qe":
            return self._estimate(hypotheses)
        metric = self.metric(name)
        single = copy.copy(metric)
        if isinstance(single, BLEU):
            single.effective_order = True  # Else a sentence of three words scores 0.
        pairs = zip(hypotheses, zip(*self.references))
        return Scores(
            metric.corpus_score(hypotheses, None).score,
            [single.sentence_score(*pair).score for pair in pairs],
            str(metric.get_signature()),
            str(single.get_signature()),
        )

    def metric(self, name: str) -> Metric:
        """bleu, chrf or ribes as a sacrebleu metric that holds the references."""
        if name not in ("bleu", "chrf", "ribes"):
            raise InputError(f"unknown metric {name!r}; choose from {', '.join(TITLES)}")
        if not self.references:
            raise InputError(f"{name} needs references: pass --ref")
        if name == "chrf":
            return CHRF(lowercase=self.lowercase, references=self.references)
        if name == "ribes":
            return RIBES(self._bleu().tokenizer, self.references)
        return self._bleu(self.references)

    def _bleu(self, references: Sequence[Sequence[str]] | None = None) -> BLEU:
        if self.tokenizer and self.tokenizer not in BLEU.TOKENIZERS:
            raise InputError(f"the tokeniser must be one of {', '.join(BLEU.TOKENIZERS)}")
        tokenizer = self.tokenizer or choose_tokenizer(self.language, self.references[0])
        try:
            return BLEU(self.lowercase, tokenize=tokenizer, references=references)
        except (RuntimeError, ImportError) as error:  # The message says what to install.
            raise InputError(" ".join(str(error).split())) from None

    def _estimate(self, hypotheses: Sequence[str]) -> Scores:
        if self.sources is None or self.quality_model is None:
            raise InputError("qe needs the source text and a model: pass --source and --qe-model")
        scores = self.quality_model.score(self.sources, hypotheses)
        signature = self.quality_model.signature
        return Scores(fmean(scores), scores, signature, signature)


def choose_tokenizer(language: str | None, references: Sequence[str]) -> str:
    """The name of sacrebleu's tokeniser for a language or, if that is none, for the script."""
    is_given = language and is_language(language)
    code = language_code(str(language)) if is_given else guess_language(references)
    if code in _BY_CHARACTER or (
        code not in _WITH_OWN_TOKENISER and guess_language(references) == "th"
    ):
        return "char"
    return _WITH_OWN_TOKENISER.get(code, "13a")


def guess_language(sentences: Sequence[str]) -> str:
    """ja, ko, zh or th if the script says so, and otherwise nothing."""
    text = "".join(sentences)
    letters = sum(map(str.isalpha, text))
    for language, script, share in _SCRIPTS:
        if len(regex.findall(script, text)) > share * letters:
            return language
    return ""
