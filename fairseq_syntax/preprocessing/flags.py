"""Checks the flags of `preprocess` against each other, before any file is read."""

from dataclasses import replace

from fairseq_syntax.data.folder import TREEBANK_TARGET
from fairseq_syntax.errors import InputError, flag_name
from fairseq_syntax.preprocessing.settings import PreprocessSettings
from fairseq_syntax.preprocessing.treebank import find_treebank
from fairseq_syntax.syntax.conllu import is_conllu

_NOT_FOR_TREEBANKS = "target_lang source_graphs source_dependencies joined_dictionary add_layers"
_EXCLUSIVE = (
    ("target_trees", "target_dependencies"),
    ("whole_words", "sentencepiece_model"),
    ("whole_words", "bpe"),
    ("vocab_size", "sentencepiece_model"),
    ("lowercase", "truecase_model"),
    *(("treebank", flag) for flag in _NOT_FOR_TREEBANKS.split()),
)


def complete(s: PreprocessSettings) -> PreprocessSettings:
    """In the result, `target_trees` and `source_graphs` stand for any parses of their side."""
    for flag, other in _EXCLUSIVE:
        if getattr(s, flag) and getattr(s, other):
            raise InputError(f"{flag_name(flag)} does not take {flag_name(other)}")
    _check_input(s)
    _check_vocabulary(s)
    _check_pipeline(s)
    if s.treebank:
        if is_conllu(find_treebank(next(iter(s.prefixes.values())), s)):
            s = replace(s, target_dependencies=True)
        s = replace(s, target_lang=TREEBANK_TARGET, target_trees=True, source_graphs=bool(s.bert))
    s = replace(s, target_trees=s.target_trees or s.target_dependencies)
    s = replace(s, source_graphs=s.source_graphs or s.source_dependencies)
    if s.add_layers and not (s.target_trees or s.source_graphs or s.bert):
        raise InputError("--add-layers needs --target-trees, --source-graphs or another annotation")
    return s


def _check_input(s: PreprocessSettings) -> None:
    if not (s.target_lang or s.treebank):
        raise InputError("give --target-lang, or --treebank")
    if not s.prefixes:
        raise InputError("give --trainpref, --validpref or --testpref")
    if s.source_lang == s.target_lang:
        raise InputError(f"the source and target language are both {s.source_lang!r}")
    if s.source_graphs and not s.bert:
        raise InputError("--source-graphs needs --bert; --source-dependencies does not")


def _check_vocabulary(s: PreprocessSettings) -> None:
    if max(map(len, (s.sentencepiece_model, s.bpe_codes, s.truecase_model))) > 2:
        raise InputError("give one model for both languages, or the source's and the target's")
    if s.add_layers:  # It takes the folder's own dictionaries.
        return
    if (s.srcdict or s.tgtdict) and not (s.whole_words or s.sentencepiece_model):
        raise InputError(
            "an existing dictionary needs the --sentencepiece-model that it was made with, "
            "or --whole-words"
        )
    if s.joined_dictionary and s.srcdict and s.tgtdict:
        raise InputError("--joined-dictionary takes --srcdict or --tgtdict, not both")
    if not (s.trainpref or (any if s.joined_dictionary else all)((s.srcdict, s.tgtdict))):
        raise InputError("give --trainpref, or --srcdict and --tgtdict")


def _check_pipeline(s: PreprocessSettings) -> None:
    if s.pipeline_flags and not s.add_layers:
        raise InputError(
            f"{s.pipeline_flags[0]} describes an existing data-bin: "
            "make that with fairseq-preprocess, and pass --add-layers"
        )
    has_codes = s.bpe in ("subword_nmt", "fastbpe")
    if s.bpe_codes and not has_codes:
        raise InputError("--bpe-codes needs --bpe subword_nmt or --bpe fastbpe")
    if has_codes and s.sentencepiece_model:
        raise InputError(f"--bpe {s.bpe} does not take --sentencepiece-model")
    if not s.bpe_separator:
        raise InputError("--bpe-separator cannot be empty")
    if (s.moses_no_dash_splits or s.moses_no_escape) and not s.tokenizer:
        raise InputError("--moses-no-dash-splits and --moses-no-escape need --tokenizer moses")
