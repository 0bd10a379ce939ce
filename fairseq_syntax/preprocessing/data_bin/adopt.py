"""Takes on the pipeline of a data-bin that --add-layers is given."""

from collections.abc import Sequence

from fairseq_syntax.data.codecs.codec import TextCodec
from fairseq_syntax.data.codecs.dictionaries import load_dictionary
from fairseq_syntax.data.codecs.pipeline import Pipeline
from fairseq_syntax.data.codecs.pipeline_files import (
    NO_RAW_TEXT,
    STEPS,
    PipelineSettings,
    check_marks,
    copy_pipeline,
)
from fairseq_syntax.data.codecs.segmenter import Segmenter, TextEncoder
from fairseq_syntax.data.folder import DataFolder, Metadata
from fairseq_syntax.data.settings import PreprocessSettings
from fairseq_syntax.errors import InputError, flag_name
from fairseq_syntax.preprocessing.data_bin.reader import DataBin
from fairseq_syntax.text.subwords import SPACE

FLAGS = {name: getattr(PipelineSettings, name) for name in STEPS}
FLAGS |= {"bpe_codes": (), "truecase_model": ()}


def has_pipeline(s: PreprocessSettings, folder: DataFolder) -> bool:
    """Whether the text is cut by the user's own tools, and not by us. Checks their flags."""
    given = describes_pipeline(s)
    if given and not s.add_layers:
        raise InputError(
            f"{flag_name(given[0])} describes an existing data-bin: "
            "make that with fairseq-preprocess, and pass --add-layers"
        )
    if not s.add_layers:
        return False
    if not (path := folder.dictionary(folder.source)).is_file():
        raise InputError(f"--add-layers needs a data-bin in --destdir, and there is no {path}")
    metadata = Metadata.load(folder.path)
    is_ours = (metadata and metadata.is_cut_by_us) or (
        s.whole_words and SPACE in load_dictionary(path)
    )
    if is_ours and given:
        raise InputError(
            f"{folder.path} was cut by fairseq-syntax, so it takes no {flag_name(given[0])}"
        )
    if not is_ours:
        _check_flags(s)
    return not is_ours


def adopt(
    s: PreprocessSettings, data_bin: DataFolder, staging: DataFolder
) -> tuple[Pipeline, Pipeline]:
    """The two sides' codecs, with their files in the staging folder."""
    settings, codecs = copy_pipeline(s, staging), []
    for language in (data_bin.source, data_bin.target):
        dictionary = load_dictionary(path := data_bin.dictionary(language))
        check_marks(settings, dictionary, path)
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
    if describes_pipeline(s) or not target.model:
        return None
    return TextEncoder(Segmenter.load(target.model), target.dictionary)


def describes_pipeline(s: PreprocessSettings) -> list[str]:
    """Those of a pipeline's flags that were given."""
    return [name for name, default in FLAGS.items() if getattr(s, name) != default]


def _check_flags(s: PreprocessSettings) -> None:
    has_separator = s.bpe in ("subword_nmt", "fastbpe")
    problems = {
        "--bpe-codes needs --bpe subword_nmt or --bpe fastbpe": s.bpe_codes and not has_separator,
        f"--bpe {s.bpe} takes no --sentencepiece-model": has_separator and s.sentencepiece_model,
        "--whole-words and --bpe exclude each other": s.whole_words and s.bpe,
        "--lowercase and --truecase-model exclude each other": s.lowercase and s.truecase_model,
        "--bpe-separator cannot be empty": not s.bpe_separator,
        "--moses-no-dash-splits and --moses-no-escape need --tokenizer moses": not s.tokenizer
        and (s.moses_no_dash_splits or s.moses_no_escape),
        "give one file for both languages, or the source's and the target's": (
            max(len(s.bpe_codes), len(s.truecase_model)) > 2
        ),
    }
    for problem, applies in problems.items():
        if applies:
            raise InputError(problem)
