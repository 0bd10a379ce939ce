"""What is compared with what, and where it lies in the work folder."""

from dataclasses import dataclass, field
from pathlib import Path

from fairseq_syntax.data.folder import DataFolder, Metadata
from fairseq_syntax.errors import InputError

STOCK_MODELS = ("lstm", "transformer")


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
    test_name: str = "test"
    data_name: str = "data"
    decoding: dict[str, list[str]] = field(default_factory=dict)

    def checkpoint(self, model: str) -> Path:
        """Of an experiment's runs, the first that it decoded; or else the one in WORK/MODEL."""
        decoded = sorted(self.work.glob(f"runs/{model}/*/*/test-*.txt"))
        return (decoded[0].parent if decoded else self.work / model) / "checkpoint_last.pt"

    @property
    def data(self) -> DataFolder:
        path = self.work / self.data_name
        if not (metadata := Metadata.load(path)):
            raise InputError(f"{path} is not a data folder; fairseq-syntax experiment makes one")
        return DataFolder(path, metadata.source_lang, metadata.target_lang)

    @property
    def parser(self) -> Path:
        """A model folder."""
        return self.work / "parser"

    @property
    def references(self) -> Path:
        return self.corpus / f"{self.test_name}.{self.data.target}"

    @property
    def training_files(self) -> list[Path]:
        """The source, the target and its trees."""
        source, target = self.data.source, self.data.target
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

    def inputs(self, settings: Settings) -> list[Path]:
        if not self.ours.model:
            return settings.training_files
        paths = [settings.checkpoint(side.model) for side in (self.ours, self.peer)]
        more = {_DECODING: [settings.references], _PARSING: [settings.references, settings.parser]}
        return paths + more.get(self.ours.job, [])


_TRAINING, _DECODING = "training.Training", "decoding.Decoding"
_PARSING = "decoding.DecodingThenParsing"
_ON_LSTM = [("seq2drnn_attn", "lstm"), ("seq2drnn_sync", "lstm")]
_TREE_PAIRS = [*_ON_LSTM, ("seq2drnn_transformer", "transformer")]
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
MODELS = sorted({side.model for row in ROWS for side in (row.ours, row.peer) if side.model})
