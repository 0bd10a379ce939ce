"""Raw training text to a data folder, with SentencePiece models that are learnt already."""

import tempfile
from abc import abstractmethod
from itertools import islice
from pathlib import Path

import sentencepiece
from fairseq import options
from fairseq_cli import preprocess as fairseq_preprocess

from benchmarking.job import Batches, Job
from benchmarking.rows import Settings
from fairseq_syntax.io.lines import read_lines
from fairseq_syntax.preprocessing.preprocess import preprocess
from fairseq_syntax.preprocessing.settings import PreprocessSettings

_WARM_UP_PAIRS = 100


class Preprocessing(Job):
    """Its one batch is the corpus's first pairs. The trees must stand one a line."""

    def __init__(self, settings: Settings, scratch: Path, model: None) -> None:
        super().__init__(settings, scratch, model)
        self.folder = Path(tempfile.mkdtemp(dir=scratch))
        self.languages = settings.data.source, settings.data.target
        self.segmenters = tuple(map(settings.data.sentencepiece, self.languages))

    def choose_batches(self) -> Batches:
        lines = islice(read_lines(self.settings.training_files[0]), self.settings.pairs)
        return [[index for index, _ in enumerate(lines)]]

    def warm_up(self, batches: Batches) -> None:
        self._copy_corpus(_WARM_UP_PAIRS)
        self.run(batches)
        self._copy_corpus(len(batches[0]))

    def run(self, batches: Batches) -> None:
        self.write(self.folder / "train", Path(tempfile.mkdtemp(dir=self.folder)) / "data")

    @abstractmethod
    def write(self, prefix: Path, destination: Path) -> None: ...

    def _copy_corpus(self, pairs: int) -> None:
        for path in self.settings.training_files:
            text = "".join(f"{line}\n" for line in islice(read_lines(path), pairs))
            (self.folder / path.name).write_text(text, encoding="utf-8")


class WithTrees(Preprocessing):
    def write(self, prefix: Path, destination: Path) -> None:
        settings = PreprocessSettings(
            *self.languages,
            destination,
            trainpref=str(prefix),
            target_trees=True,
            sentencepiece_model=self.segmenters,
            workers=self.settings.threads,
        )
        preprocess(settings)


class Stock(Preprocessing):
    def write(self, prefix: Path, destination: Path) -> None:
        pieces, workers = destination.with_name("pieces"), self.settings.threads
        for language, segmenter in zip(self.languages, self.segmenters):
            lines = Path(f"{prefix}.{language}").read_text("utf-8").removesuffix("\n").split("\n")
            processor = sentencepiece.SentencePieceProcessor(str(segmenter))
            encoded = processor.encode(lines, out_type=str, num_threads=workers)
            text = "".join(" ".join(line) + "\n" for line in encoded)
            Path(f"{pieces}.{language}").write_text(text, encoding="utf-8")
        source, target = self.languages
        argv = ["-s", source, "-t", target, "--trainpref", pieces, "--destdir", destination]
        argv += ["--workers", workers]
        fairseq_preprocess.main(options.get_preprocessing_parser().parse_args([*map(str, argv)]))
