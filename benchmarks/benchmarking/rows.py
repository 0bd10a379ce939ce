"""What is compared with what, and where it lies in the work folder."""

from dataclasses import dataclass, field
from pathlib import Path

from fairseq_syntax.data.folder import DataFolder, Metadata
from fairseq_syntax.errors import InputError

STOCK_MODELS = ("lstm", "transformer", "string_to_tree")
MODELS = {  # Each with its data folder.
    "lstm": "trees",
    "transformer": "trees",
    "string_to_tree": "brackets",
    "seq2drnn": "trees",
    "seq2drnn_attn": "trees",
    "seq2drnn_sync": "trees",
    "seq2drnn_sync_fast": "trees",
    "seq2drnn_transformer": "trees",
    "syntax_transformer": "trees",
    "bert_transformer": "graphs",
    "sgbc": "graphs",
    "sgbd": "graphs",
}


@dataclass(frozen=True)
class Settings:
    """Each field is the flag of the same name."""

    work: Path
    corpus: Path
    device: str = "cpu"
    fp16: bool = False
    flush_denormals: bool = False
    threads: int = 2
    repeats: int = 5
    batch_size: int = 64
    train_batches: int = 4
    decode_batches: int = 4
    pairs: int = 29_000
    test_name: str = "test2016"
    trees_name: str = "trees"
    decoding: dict[str, list[str]] = field(default_factory=dict)

    def checkpoint(self, model: str) -> Path:
        return self.work / model / "checkpoint_last.pt"

    def data(self, model: str) -> Path:
        return self.work / (self.trees_name if MODELS[model] == "trees" else MODELS[model])

    @property
    def trees(self) -> DataFolder:
        """The folder that gives the languages and the SentencePiece models."""
        path = self.work / self.trees_name
        if not (metadata := Metadata.load(path)):
            raise InputError(
                f"{path} is not a data folder; examples/translation/multi30k/run.sh makes it"
            )
        return DataFolder(path, metadata.source_lang, metadata.target_lang)

    @property
    def parser(self) -> Path:
        """A model folder."""
        return self.work / "parser"

    @property
    def references(self) -> Path:
        return self.corpus / f"{self.test_name}.{self.trees.target}"

    @property
    def training_files(self) -> list[Path]:
        """The source, the target and its trees."""
        source, target = self.trees.source, self.trees.target
        return [self.corpus / f"train.{end}" for end in (source, target, f"{target}.tree")]


@dataclass(frozen=True)
class Side:
    """One process: `job` names a class in this package, which is given `model` and `options`."""

    name: str
    job: str
    model: str | None = None
    options: tuple = ()


@dataclass(frozen=True)
class Row:
    activity: str
    ours: Side
    peer: Side

    @property
    def name(self) -> str:
        return f"{self.activity}:{self.ours.name}/{self.peer.name}"

    @property
    def group(self) -> tuple[str, str | None]:
        """The rows of a group have the same batches, so they share their processes."""
        return self.activity, MODELS.get(self.peer.model)

    def inputs(self, settings: Settings) -> list[Path]:
        if not self.ours.model:
            return settings.training_files
        models = self.ours.model, self.peer.model
        paths = [*map(settings.checkpoint, models), *map(settings.data, models)]
        more = {_DECODING: [settings.references], _PARSING: [settings.references, settings.parser]}
        return paths + more.get(self.ours.job, [])


_TRAINING, _DECODING = "training.Training", "decoding.Decoding"
_PARSING = "decoding.DecodingThenParsing"
_ON_LSTM = [(f"seq2drnn_{kind}", "lstm") for kind in ("attn", "sync", "sync_fast")]
_TREE_PAIRS = [
    *_ON_LSTM,
    ("seq2drnn_sync", "transformer"),
    ("seq2drnn_transformer", "transformer"),
    ("seq2drnn_sync", "string_to_tree"),
]
_GRAPH_PAIRS = [("sgbc", "bert_transformer"), ("sgbd", "bert_transformer")]


def _rows(activity: str, pairs: list[tuple[str, str]], job: str, *options: object) -> list[Row]:
    return [Row(activity, *(Side(model, job, model, options) for model in pair)) for pair in pairs]


def _on_transformer(activity: str, beam: int, *models: str) -> list[Row]:
    """Each way to get trees with a Transformer's translations, against that Transformer."""
    rows = _rows(activity, [(model, "transformer") for model in models], _DECODING, beam)
    parsing = Side("then_parse", _PARSING, "transformer", (beam,))
    return [*rows, Row(activity, parsing, rows[0].peer)]


ROWS = [
    *_rows("train", _TREE_PAIRS, _TRAINING),
    *_rows("train", _GRAPH_PAIRS, "training.CachedTraining"),
    *_rows("train-uncached", _GRAPH_PAIRS, _TRAINING),
    *_rows("fine-tune", _GRAPH_PAIRS, "training.FineTuning"),
    *_rows("greedy", [*_ON_LSTM, ("seq2drnn", "lstm")], _DECODING, 1),
    *_on_transformer("greedy", 1, "syntax_transformer", "seq2drnn_transformer"),
    *_on_transformer("beam5", 5, "syntax_transformer"),
    *_rows("beam5", _TREE_PAIRS + _GRAPH_PAIRS, _DECODING, 5),
    Row(  # sgbc over all of BERT's layers.
        "whole-bert",
        Side("cached", "training.CachedTraining", "sgbc", (True,)),
        Side("uncached", _TRAINING, "sgbc", (True,)),
    ),
    Row(
        "preprocess",
        Side("trees", "preprocessing.WithTrees"),
        Side("fairseq", "preprocessing.Stock"),
    ),
]
