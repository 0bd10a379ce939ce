"""A corpus of a few typed lines, and what a data folder holds of it."""

from fairseq.data import data_utils

from fairseq_syntax.data.codecs.dictionaries import load_dictionary
from fairseq_syntax.data.folder import DataFolder, Metadata
from fairseq_syntax.data.vocabularies import Vocabularies
from support.commands import run


def write(path, lines):
    path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
    return path


def preprocess_lines(folder, files, *flags, target="en"):
    """`files` are lines by their file's ending. Returns the summary; the data is in `data`."""
    for ending, lines in files.items():
        write(folder / f"p.{ending}", lines)
    places = "--trainpref", folder / "p", "--destdir", folder / "data"
    return run("fairseq-syntax", f"preprocess -s de -t {target} --overwrite", *places, *flags)


def vocabularies(data, target="en"):
    folder = DataFolder(data, "de", target)
    dictionaries = [load_dictionary(folder.dictionary(language)) for language in ("de", target)]
    return Vocabularies.load(folder, Metadata.load(data), *dictionaries)


def stored_ids(prefix):
    dataset = data_utils.load_indexed_dataset(str(prefix))
    return [dataset[index].tolist() for index in range(len(dataset))]


def stored_text(data, target="en"):
    """The training data's target."""
    codec = vocabularies(data, target).target
    return [*map(codec.text, stored_ids(data / f"train.de-{target}.{target}"))]
