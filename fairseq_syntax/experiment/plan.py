"""The commands of an experiment. Some depend on the validation scores of earlier ones."""

import math
import re
import shlex
from argparse import Namespace
from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from fairseq.data.indexed_dataset import MMapIndexedDataset

from fairseq_syntax.errors import SOME_FAILED
from fairseq_syntax.experiment.inputs import ENDINGS, Inputs
from fairseq_syntax.experiment.jobs import Job, is_done, read_log
from fairseq_syntax.experiment.systems import System, line_up
from fairseq_syntax.io.lines import read_lines
from fairseq_syntax.metrics.scorer import choose_tokenizer

SEARCH = "--beam 5 --no-repeat-ngram-size 3 --max-len-a 2 --max-len-b 10"
BEST = "BEST"  # Stands for a value that has yet to be chosen.

_LENPENS = {"small": ("1", "1.5", "2"), "base": ("0.6", "1", "1.5")}
_WARM_UP = {"small": 400, "base": 4_000}  # Updates, but at most a tenth of them all.
_BY_CHARACTERS = "--sacrebleu-tokenizer char"  # For a script without spaces.
_TRAINING = (
    "--share-decoder-input-output-embed --label-smoothing 0.1 --optimizer adam --adam-betas "
    "'(0.9,0.98)' --clip-norm 1 --lr-scheduler polynomial_decay --required-batch-size-multiple 1 "
    "--distributed-world-size 1 --skip-invalid-size-inputs-valid-test --no-epoch-checkpoints "
    "--log-format simple"
)
# A trial's score is the last match in its file with this suffix.
_LOSS = ".log", r"valid on 'valid' subset \| loss (\S+)"
_BLEU = ".txt", r"(?m)^Generate valid with .*BLEU = (\S+)"


class Choice(NamedTuple):
    """A flag's value, from trials on validation data. It is `BEST` until they have all ended."""

    value: str
    trials: list[Job]
    scores: dict[str, float]

    @property
    def needs(self) -> list[Path]:
        return [job.log for job in self.trials] if self.value == BEST else []


def quote(*words: object) -> str:
    return shlex.join(map(str, words))


class Plan:
    def __init__(self, args: Namespace) -> None:
        self.args, self.systems = args, line_up(args.systems, args.size)
        self.inputs = Inputs(args, self.systems[0].arch)
        self.text, self.data, self.logs = (args.output / x for x in ("text", "data", "logs"))
        self.tests = [split for split in self.inputs.prefixes if split.startswith("test")]
        self.failed: set[Path] = set()  # The logs of the jobs that failed in this attempt.
        plugin = quote(self.data, "--user-dir", Path(__file__).parents[1])
        self.plugin = f"{plugin} --task syntax_translation --num-workers 0"
        lines = read_lines(self.inputs.given[f"valid.{args.target_lang}"])
        self.scoring = "" if choose_tokenizer(None, [*lines]) == "13a" else _BY_CHARACTERS

    def jobs(self) -> list[Job]:
        """All but the reports, seed by seed."""
        jobs = [*map(self.parse, self.inputs.to_parse), self.preprocess()]
        choices = {system: self.choose(system) for system in self.systems}
        for seed in self.args.seeds:
            for system, (rate, lenpen) in choices.items():
                run = self.train(system, rate.value, seed, rate.needs)
                is_a_trial = rate.trials and seed == self.args.seeds[0] and not system.is_control
                jobs += rate.trials if is_a_trial else [run]
                jobs += [trial for trial in lenpen.trials if run.log in trial.needs]
                jobs += [self.test(system, run, lenpen, split) for split in self.tests]
        return jobs

    def file(self, name: str) -> Path:
        """A parse that is to be made, or a link to a file of the user's."""
        is_zipped = self.inputs.given.get(name, Path()).suffix == ".gz"
        return self.text / (f"{name}.gz" if is_zipped else name)

    def parse(self, name: str) -> Job:
        kind, parser = self.inputs.to_parse[name]
        files = quote(self.file(name), "-o", self.file(f"{name}.{ENDINGS[kind]}"))
        command = f"fairseq-syntax parse {files} --kind {kind} --overwrite "
        command += quote("--lang", parser.lang, "--parser", parser.parser)
        if parser.model:
            command += f" --parser-model {quote(parser.model)}"
        if parser.pretokenized:
            command += " --pretokenized"
        return Job(self.logs / f"parse-{name}.log", command)

    def preprocess(self) -> Job:
        args, text, kinds = self.args, self.text, self.inputs.kinds
        flags = ["-s", args.source_lang, "-t", args.target_lang, "--trainpref", text / "train"]
        tests = ",".join(str(text / split) for split in self.tests)
        flags += ["--validpref", text / "valid", "--testpref", tests, "--destdir", self.data]
        flags += ["--vocab-size", args.vocab_size, "--overwrite"]
        if kind := kinds.get(args.target_lang):
            flags.append("--target-trees" if kind == "constituents" else "--target-dependencies")
        if args.source_lang in kinds:
            flags += (
                ["--source-graphs", "--bert", args.bert] if args.bert else ["--source-dependencies"]
            )
        parsing = [self.parse(name).log for name in self.inputs.to_parse]
        return Job(
            self.logs / "preprocess.log", f"fairseq-syntax preprocess {quote(*flags)}", parsing
        )

    @cached_property
    def kept_pairs(self) -> int:
        """Preprocessing drops the pairs with an empty line or a failed parse."""
        source, target = self.args.source_lang, self.args.target_lang
        return len(MMapIndexedDataset.Index(self.data / f"train.{source}-{target}.{source}.idx"))

    def train(self, system: System, rate: str, seed: int, needs: list[Path]) -> Job:
        """All the systems have the same batches and schedule. The rate ends at zero."""
        args, data = self.args, self.preprocess().log
        pairs = self.kept_pairs if is_done(data) else self.inputs.sizes["train"]
        updates = args.max_epoch * math.ceil(pairs / args.batch_size)
        folder = args.output / "runs" / system.name / f"lr-{rate}" / f"seed-{seed}"
        command = f"fairseq-train {self.plugin} {system.flags(quote(*args.flags))} {_TRAINING}"
        if args.bert and args.size == "small":
            command += f" --bert-layers 4 --freeze-bert --bert-cache {quote(args.output / 'cache')}"
        command += (
            f" --lr {rate} --warmup-updates {min(updates // 10, _WARM_UP[args.size])}"
            f" --total-num-update {updates} --batch-size {args.batch_size}"
            f" --max-epoch {args.max_epoch} --seed {seed} --save-dir {quote(folder, *args.flags)}"
        )
        return Job(folder / "train.log", command, [data, *needs], updates)

    def rates(self, system: System) -> list[str]:
        return [f"{rate:g}" for rate in self.args.lr or [system.default_rate]]

    def choose(self, system: System) -> tuple[Choice, Choice]:
        """The rate with the lowest loss, and for that rate the length penalty with the best BLEU.

        A control takes its system's rate.
        """
        tuned, seeds = system._replace(is_control=False), self.args.seeds
        rates = self.rates(system)
        trials = {x: self.train(tuned, x, seeds[0], []) for x in rates}
        rate = self._best(trials, min, *_LOSS) if len(trials) > 1 else Choice(rates[0], [], {})
        runs = [self.train(system, rate.value, seed, rate.needs) for seed in seeds]
        run = next((run for run in runs if run.log not in self.failed), runs[0])
        trials = {x: self._generate(run, "valid", x, self.scoring) for x in _LENPENS[system.size]}
        return rate, self._best(trials, max, *_BLEU)

    def _best(self, trials: dict[str, Job], best: Callable, suffix: str, pattern: str) -> Choice:
        """A trial that failed is left out."""
        scores = {}
        if all(is_done(job.log) or job.log in self.failed for job in trials.values()):
            for value, job in trials.items():
                found = re.findall(pattern, read_log(job.log.with_suffix(suffix)))
                if is_done(job.log) and math.isfinite(score := float(found[-1])):
                    scores[value] = score
        return Choice(best(scores, key=scores.get, default=BEST), [*trials.values()], scores)

    def choices(self) -> Iterator[tuple[str, dict[str, object]]]:
        for system in self.systems:
            rate, lenpen = self.choose(system)
            chosen = {"lr": rate.value, "decoding": f"{SEARCH} --lenpen {lenpen.value}"}
            losses = {} if system.is_control else rate.scores
            scores = {"validation_loss_by_lr": losses, "validation_bleu_by_lenpen": lenpen.scores}
            yield system.name, {**chosen, **scores}

    def test(self, system: System, run: Job, lenpen: Choice, split: str) -> Job:
        flags = self.scoring
        if system.has_real_trees:
            log = run.log.with_name(f"{split}-lenpen-{lenpen.value}.log")
            flags += f" --tree-output {quote(self._trees(log))}"
        return self._generate(run, split, lenpen.value, flags, *lenpen.needs)

    def _generate(self, run: Job, split: str, lenpen: str, flags: str, *needs: Path) -> Job:
        log = run.log.with_name(f"{split}-lenpen-{lenpen}.log")
        command = (
            f"fairseq-generate {self.plugin} --path {quote(log.with_name('checkpoint_last.pt'))} "
            f"--gen-subset {split} {SEARCH} --lenpen {lenpen} --batch-size 64 "
            f"--scoring sacrebleu {flags}"
        )
        # A line that is cut off or left empty is scored as it is.
        command += f" > {quote(log.with_suffix('.txt'))} || [ $? = {SOME_FAILED} ]"
        return Job(log, command, [run.log, *needs])

    def _trees(self, log: Path) -> Path:
        return log.with_suffix(f".{ENDINGS[self.inputs.kinds[self.args.target_lang]]}")

    def report(self, split: str) -> Job | None:
        """Of the runs that have succeeded, if they include the baseline and a named system."""
        args, flags, found = self.args, [], set()
        for system in self.systems:
            rate, lenpen = self.choose(system)
            runs = [self.train(system, rate.value, seed, []) for seed in args.seeds]
            logs = [self.test(system, run, lenpen, split).log for run in runs]
            if logs := [log for log in logs if is_done(log) or args.dry_run]:
                found.add(system)
                flags += ["--system", system.name, *(log.with_suffix(".txt") for log in logs)]
                if system.has_real_trees:
                    flags += ["--trees", system.name, *map(self._trees, logs)]
                if system.is_control:
                    flags += ["--control", system.name]
        if self.systems[0] not in found or found.isdisjoint(self.systems[1:-1]):
            return None
        source = f"{split}.{args.source_lang}" + (".conllu" if args.bert else "")
        flags += ["--source", self.file(source), "--ref", self.file(f"{split}.{args.target_lang}")]
        flags += ["--metrics", "bleu,chrf,ribes", "-o", self.report_folder(split)]
        return Job(self.logs / f"compare-{split}.log", f"fairseq-syntax compare {quote(*flags)}")

    def report_folder(self, split: str) -> Path:
        return self.args.output if split == "test" else self.args.output / split
