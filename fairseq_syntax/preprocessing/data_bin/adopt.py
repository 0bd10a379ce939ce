"""Takes on the pipeline of a data-bin that --add-layers is given."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from fairseq.data import Dictionary

from fairseq_syntax.data.codecs.codec import TextCodec
from fairseq_syntax.data.codecs.dictionaries import load_dictionary
from fairseq_syntax.data.codecs.pipeline import Pipeline
from fairseq_syntax.data.codecs.pipeline_files import NO_RAW_TEXT, PipelineSettings, fingerprint
from fairseq_syntax.data.codecs.segmenter import Segmenter, TextEncoder
from fairseq_syntax.data.folder import DataFolder, Metadata
from fairseq_syntax.errors import InputError
from fairseq_syntax.io.lines import read_exact_lines
from fairseq_syntax.preprocessing.data_bin.reader import Codecs, DataBin
from fairseq_syntax.preprocessing.settings import STEPS, PreprocessSettings
from fairseq_syntax.text.subwords import SPACE

_MARKED_SHARE = 0.05  # Of a dictionary's symbols. Fewer may be words that happen to hold a mark.


def adopt(s: PreprocessSettings, data_bin: DataFolder, staging: DataFolder) -> Codecs:
    """The two sides' codecs, with their files in the staging folder."""
    settings, codecs = _copy_pipeline(s, staging), []
    for language in (data_bin.source, data_bin.target):
        dictionary = load_dictionary(path := data_bin.dictionary(language))
        _check_marks(settings, dictionary, path)
        codecs.append(Pipeline(settings, staging, language, dictionary))
    return codecs[0], codecs[1]


def judge_raw_text(metadata: Metadata, splits: Sequence[DataBin], folder: DataFolder) -> list[str]:
    """Note in `metadata` if the flags may have left out a step. Returns what to tell the user.

    Text that has been through the pipeline fits the data-bin under any flags, so it shows nothing.
    """
    earlier, settings = Metadata.load(folder.path), splits[0].source.codec.settings
    if (earlier and earlier.pipeline == metadata.pipeline) or any(x.is_raw() for x in splits):
        return []
    if settings.tokenizer or settings.bpe or settings.lowercase or settings.files:
        metadata.pipeline = vars(settings) | {"takes_raw_text": False}
    return [f"A model of this data will take only text in the data-bin's form: {NO_RAW_TEXT}"]


def word_by_word(s: PreprocessSettings, target: Pipeline) -> TextCodec | None:
    """With --sentencepiece-model alone, a tree decoder's pieces stop at the ends of words."""
    if s.pipeline_flags or not target.model:
        return None
    return TextEncoder(Segmenter.load(target.model), target.dictionary)


def _copy_pipeline(flags: PreprocessSettings, folder: DataFolder) -> PipelineSettings:
    """Check the files that the flags name, and put a copy for each language in the folder."""
    given = {name: getattr(flags, name) for name in STEPS}
    bpe = flags.bpe or ("sentencepiece" if flags.sentencepiece_model else None)
    contents: dict[Path, bytes | None] = {}
    for language, side in ((folder.source, 0), (folder.target, -1)):
        if flags.sentencepiece_model:
            model = Segmenter.load(flags.sentencepiece_model[side]).model
            contents[folder.sentencepiece(language)] = model
        if flags.bpe_codes:
            contents[folder.bpe_codes(language)] = _read_codes(flags.bpe_codes[side], bpe)
        if flags.truecase_model:
            contents[folder.truecase(language)] = _read_truecase(flags.truecase_model[side])
    for path, content in contents.items():
        path.write_bytes(content or b"")
    files = {path.name: fingerprint(path) for path in contents}
    return replace(PipelineSettings(**given), bpe=bpe, files=files)


def _check_marks(settings: PipelineSettings, dictionary: Dictionary, path: Path) -> None:
    """Refuse a --bpe that is not the one whose marks the dictionary has."""
    symbols, separator = dictionary.symbols, settings.bpe_separator
    least = _MARKED_SHARE * len(symbols)
    is_sentencepiece = settings.bpe == "sentencepiece"
    if not is_sentencepiece and sum(s.startswith(SPACE) for s in symbols) > least:
        raise InputError(f"{path} holds SentencePiece's pieces; pass --sentencepiece-model FILE")
    has_separators = sum(s.endswith(separator) for s in symbols) > least
    if has_separators and (is_sentencepiece or not settings.bpe):
        raise InputError(
            f"{path} holds pieces that end in {separator}; "
            "pass --bpe subword_nmt or --bpe fastbpe, and --bpe-codes FILE"
        )


def _read_codes(path: Path, bpe: str | None) -> bytes:
    """The merges, in subword-nmt's format.

    fastBPE's package does not build on Python 3.11 or later. It merges as subword-nmt's version 0.2
    does, and only adds a count to each line.
    """
    is_fast, merges = bpe == "fastbpe", []
    version = "#version: 0.2" if is_fast else "#version: 0.1"
    for number, line in enumerate(read_exact_lines(path), 1):
        parts = line.strip(" ").split(" ")
        if number == 1 and line.strip() in ("#version: 0.1", "#version: 0.2") and not is_fast:
            version = line.strip()
        elif len(parts) == (3 if is_fast else 2) and not line.startswith("#version"):
            merges.append(" ".join(parts[:2]))
        elif line.strip():
            expected = "two pieces and a count" if is_fast else "two pieces"
            other = "subword_nmt" if is_fast else "fastbpe"
            problem = (
                f"expected {expected}, found {line[:40]!r}; are these codes for --bpe {other}?"
            )
            raise InputError.at(path, number, problem)
    if not merges:
        raise InputError(f"{path} holds no BPE codes")
    return "".join(f"{line}\n" for line in (version, *merges)).encode()


def _read_truecase(path: Path) -> bytes:
    lines = [*read_exact_lines(path)]
    for number, line in enumerate(lines, 1):
        parts = line.split()
        if len(parts) % 2 or not all(n.strip("()").split("/")[0].isdecimal() for n in parts[1::2]):
            problem = (
                f"expected a truecaser's words and counts, as 'the (9/10)', found {line[:40]!r}"
            )
            raise InputError.at(path, number, problem)
    return "".join(f"{line}\n" for line in lines).encode()
