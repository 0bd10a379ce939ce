"""The commands of an experiment. Some depend on the validation scores of earlier ones."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

from fairseq.data.indexed_dataset import MMapIndexedDataset

from fairseq_syntax.experiment.inputs import ENDINGS, Inputs
from fairseq_syntax.experiment.jobs import Job
from fairseq_syntax.experiment.settings import Settings, System
from fairseq_syntax.io.lines import read_lines
from fairseq_syntax.metrics.scorer import choose_tokenizer

PLUGIN = "--user-dir", Path(__file__).parents[1], "--task syntax_translation --num-workers 0"
SEARCH = "--beam 5 --no-repeat-ngram-size 3 --max-len-a 2 --max-len-b 10"
BEST = "BEST"  # Stands for a value that has yet to be chosen.

_LENPENS = {"small": ("1", "1.5", "2"), "base": ("0.6", "1", "1.5")}
_WARM_UP = {"small": 400, "base": 4_000}  # Updates, but at most a tenth of them all.
_SAMPLE = 300  # About so many validation sentences choose the length penalty.
_TRAINING = (
    "--share-decoder-input-output-embed --label-smoothing 0.1 --optimizer adam --adam-betas "
    "(0.9,0.98) --clip-norm 1 --lr-scheduler polynomial_decay --required-batch-size-multiple 1 "
    "--distributed-world-size 1 --skip-invalid-size-inputs-valid-test --no-epoch-checkpoints "
    "--log-format simple"
)
_LOSS = r"valid on 'valid' subset \| loss (\S+)"
_BLEU = r"(?m)^Generate valid with .*BLEU = (\S+)"


@dataclass
class Choice:
    """A flag's value, from trials on validation data. It is `BEST` until they have all ended."""

    trials: dict[str, Job]
    value: str = BEST
    scores: dict[str, float] = field(default_factory=dict)

    @property
    def needs(self) -> list[Job]:
        return [*self.trials.values()] if self.value == BEST else []


class Plan:
    def __init__(self, settings: Settings, inputs: Inputs) -> None:
        self.s, self.inputs, self.systems = settings, inputs, settings.all_systems()
        self.text, self.data = settings.output / "text", settings.output / "data"
        self.tests = [split for split in inputs.splits if split.startswith("test")]
        self.failed: set[Path] = set()  # The logs of the jobs that failed in this attempt.

    def jobs(self) -> list[Job]:
        """All but the reports, seed by seed."""
        jobs = [*self.preprocess.needs, self.preprocess]
        choices = {system: self.choose(system) for system in self.systems}
        for seed in self.s.seeds:
            for system, (rate, lenpen) in choices.items():
                run = self.train(system, rate.value, seed, rate.needs)
                jobs += [*rate.trials.values(), run]
                jobs += [trial for trial in lenpen.trials.values() if run in trial.needs]
                jobs += [self.test(system, run, lenpen, split) for split in self.tests]
        return [*{job.log: job for job in jobs}.values()]

    # Data

    def file(self, name: str) -> Path:
        return self.text / self.inputs.local_name(name)

    def set_up(self) -> list[list[str]]:
        """The commands that gather the user's files, so that parses can be written beside them."""
        links = [
            _words("ln -sf", path.resolve(), self.file(x)) for x, path in self.inputs.given.items()
        ]
        return [_words("mkdir -p", self.text), *links]

    def parse(self, name: str) -> Job:
        kind, parser = self.inputs.to_parse[name]
        command = _words("fairseq-syntax parse", self.file(name), "-o")
        command += _words(self.file(f"{name}.{ENDINGS[kind]}"), f"--kind {kind} --overwrite")
        command += ["--lang", parser.lang, "--parser", parser.parser]
        if parser.model:
            command += ["--parser-model", parser.model]
        if parser.pretokenized:
            command.append("--pretokenized")
        return Job(self.s.output / "logs" / f"parse-{name}.log", command)

    @cached_property
    def preprocess(self) -> Job:
        s, kinds = self.s, self.inputs.kinds
        command = ["fairseq-syntax", "preprocess", "-s", s.source_lang, "-t", s.target_lang]
        command += _words("--trainpref", self.text / "train", "--validpref", self.text / "valid")
        command += ["--testpref", ",".join(str(self.text / split) for split in self.tests)]
        command += _words("--destdir", self.data, f"--vocab-size {s.vocab_size} --overwrite")
        if kind := kinds.get(s.target_lang):
            command.append("--target-trees" if kind == "constituents" else "--target-dependencies")
        if s.bert:
            command += ["--source-graphs", "--bert", s.bert]
        elif s.source_lang in kinds:
            command.append("--source-dependencies")
        parsing = [*map(self.parse, self.inputs.to_parse)]
        return Job(s.output / "logs" / "preprocess.log", command, parsing)

    # Training

    @cached_property
    def kept_pairs(self) -> int:
        """Preprocessing drops the pairs with an empty line or a failed parse."""
        source, target = self.s.source_lang, self.s.target_lang
        return len(MMapIndexedDataset.Index(self.data / f"train.{source}-{target}.{source}.idx"))

    def train(self, system: System, rate: str, seed: int, needs: list[Job]) -> Job:
        """All the systems have the same batches and schedule. The rate ends at zero."""
        s = self.s
        pairs = self.kept_pairs if self.preprocess.is_done else self.inputs.sizes["train"]
        updates = s.max_epoch * math.ceil(pairs / s.batch_size)
        folder = s.output / "runs" / system.name / f"lr-{rate}" / f"seed-{seed}"
        command = _words("fairseq-train", self.data, *PLUGIN, system.flags(s.size), _TRAINING)
        if s.bert and s.size == "small":
            command += _words("--bert-layers 4 --freeze-bert --bert-cache", s.output / "cache")
        command += _words(
            f"--lr {rate} --warmup-updates {min(updates // 10, _WARM_UP[s.size])}",
            f"--total-num-update {updates} --batch-size {s.batch_size} --max-epoch {s.max_epoch}",
            f"--seed {seed} --save-dir",
            folder,
        )
        needs = [self.preprocess, *needs]
        return Job(folder / "train.log", command + s.train_flags, needs, updates=updates)

    # Choices on validation data

    def choose(self, system: System) -> tuple[Choice, Choice]:
        """The rate with the lowest loss, and for that rate the length penalty with the best BLEU.

        A control takes its system's rate.
        """
        tuned, seeds = System(system.arch), self.s.seeds
        rates = [f"{rate:g}" for rate in self.s.lr or [tuned.default_rate(self.s.size)]]
        rate = Choice({}, rates[0])
        if len(rates) > 1:
            rate = self._best({x: self.train(tuned, x, seeds[0], []) for x in rates}, _LOSS, min)
        runs = [self.train(system, rate.value, seed, rate.needs) for seed in seeds]
        run = next((run for run in runs if run.log not in self.failed), runs[0])
        trials = {lenpen: self.validate(run, lenpen) for lenpen in _LENPENS[self.s.size]}
        return rate, self._best(trials, _BLEU, max)

    def _best(self, trials: dict[str, Job], pattern: str, best: Any) -> Choice:
        """A trial's score is the last match in what it printed. One that failed is left out."""
        choice = Choice(trials)
        if all(job.is_done or job.log in self.failed for job in trials.values()):
            for value, job in trials.items():
                if job.is_done:
                    text = (job.output or job.log).read_text("utf-8", errors="replace")
                    if math.isfinite(score := float(re.findall(pattern, text)[-1])):
                        choice.scores[value] = score
            choice.value = best(choice.scores, key=choice.scores.get, default=BEST)
        return choice

    def choices(self) -> Mapping[str, Any]:
        return {
            system.name: {
                "lr": rate.value,
                "validation_loss_by_lr": rate.scores,
                "decoding": f"{SEARCH} --lenpen {lenpen.value}",
                "validation_bleu_by_lenpen": lenpen.scores,
            }
            for system in self.systems
            for rate, lenpen in [self.choose(system)]
        }

    # Decoding

    @cached_property
    def sample_flags(self) -> str:
        """A shard is every nth batch, so small batches give it sentences of all lengths."""
        target, shards = self.s.target_lang, math.ceil(self.inputs.sizes["valid"] / _SAMPLE)
        lines = [*islice(read_lines(self.inputs.given[f"valid.{target}"]), _SAMPLE)]
        tokenizer = "13a" if choose_tokenizer(None, lines) == "13a" else "char"
        scoring = f"--scoring sacrebleu --sacrebleu-tokenizer {tokenizer}"
        return f"--batch-size 16 --num-shards {shards} --shard-id {shards // 2} {scoring}"

    def validate(self, run: Job, lenpen: str) -> Job:
        return self._generate(run, "valid", lenpen, [], self.sample_flags)

    def test(self, system: System, run: Job, lenpen: Choice, split: str) -> Job:
        flags = ["--batch-size 64 --scoring sacrebleu"]
        if system.has_real_trees:
            trees = self._trees(run.log.with_name(f"{split}-lenpen-{lenpen.value}.log"))
            return self._generate(
                run, split, lenpen.value, lenpen.needs, *flags, "--tree-output", trees
            )
        return self._generate(run, split, lenpen.value, lenpen.needs, *flags)

    def _generate(self, run: Job, split: str, lenpen: str, needs: list[Job], *flags: Any) -> Job:
        log = run.log.with_name(f"{split}-lenpen-{lenpen}.log")
        command = _words("fairseq-generate", self.data, *PLUGIN, "--path")
        command += _words(log.with_name("checkpoint_last.pt"), f"--gen-subset {split}", SEARCH)
        command += _words(f"--lenpen {lenpen}", *flags)
        return Job(log, command, [run, *needs], log.with_suffix(".txt"))

    def _trees(self, log: Path) -> Path:
        return log.with_suffix(f".{ENDINGS[self.inputs.kinds[self.s.target_lang]]}")

    # Reports

    def report(self, split: str) -> Job | None:
        """Of the runs that have succeeded, if they include the baseline and another system."""
        s, found = self.s, {}
        for system in self.systems:
            rate, lenpen = self.choose(system)
            runs = [self.train(system, rate.value, seed, []) for seed in s.seeds]
            tests = [self.test(system, run, lenpen, split) for run in runs]
            if logs := [job.log for job in tests if job.is_done or s.dry_run]:
                found[system] = logs
        if self.systems[0] not in found or not found.keys() & self.systems[1:-1]:
            return None
        command = ["fairseq-syntax", "compare"]
        for system, logs in found.items():
            command += _words(f"--system {system.name}", *(x.with_suffix(".txt") for x in logs))
            if system.has_real_trees:
                command += _words(f"--trees {system.name}", *map(self._trees, logs))
            if system.is_control:
                command += ["--control", system.name]
        source = f"{split}.{s.source_lang}.conllu" if s.bert else f"{split}.{s.source_lang}"
        command += _words("--source", self.file(source), "--metrics bleu,chrf,ribes")
        command += _words("--ref", self.file(f"{split}.{s.target_lang}"), "-o", self.folder(split))
        log = s.output / "logs" / f"compare-{split}.log"
        return Job(log, command, output=log.with_suffix(".txt"))

    def folder(self, split: str) -> Path:
        """That of a test set's report."""
        return self.s.output if split == "test" else self.s.output / split


def _words(*parts: str | Path) -> list[str]:
    """Strings are split at spaces, and paths stay whole."""
    return [word for x in parts for word in (x.split() if isinstance(x, str) else [str(x)])]
