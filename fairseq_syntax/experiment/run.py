"""Checks an experiment, and then runs what is left of it."""

import json
import shlex
import subprocess
from pathlib import Path
from typing import Any, NoReturn

from fairseq import options

from fairseq_syntax.data.codecs.bert_tokenizer import BertTokenizer
from fairseq_syntax.errors import InputError, flag_name
from fairseq_syntax.experiment import folder
from fairseq_syntax.experiment.inputs import find_inputs
from fairseq_syntax.experiment.jobs import Job, on_cluster, on_this_machine, run_jobs
from fairseq_syntax.experiment.plan import BEST, Plan
from fairseq_syntax.experiment.progress import Progress
from fairseq_syntax.experiment.settings import Settings

# The budget, the schedule and the reading of the logs depend on these flags of fairseq-train.
_RESERVED = (
    *("arch", "lr", "seed", "max_epoch", "max_update", "batch_size", "max_tokens", "update_freq"),
    *("distributed_world_size", "save_dir", "no_save", "log_format", "disable_validation"),
)


def run_experiment(s: Settings) -> None:
    if set(str(s.output)) & {",", ":"}:
        raise InputError("fairseq cannot read a folder with , or : in its path; change -o")
    if bool(s.bert) != (s.baseline == "bert_transformer"):
        raise InputError("--bert is needed for sgbc and sgbd, and is for no other system")
    s.all_systems()
    plan = Plan(s, find_inputs(s))
    _check_flags(plan)
    record = folder.describe(s, plan.inputs)
    if s.dry_run:
        folder.check_unchanged(s.output, record)
        print(f"# {BEST} stands for a value that will be chosen on validation data.")
        print(
            *map(shlex.join, plan.set_up()), *plan.jobs(), *map(plan.report, plan.tests), sep="\n"
        )
        return
    launch = on_this_machine(s.jobs) if s.slurm is None else on_cluster(s.output / "logs", s.slurm)

    def start(job: Job, slot: int) -> Any:
        print(f"+ {job}", flush=True)
        folder.record_command(s.output, str(job))
        return launch(job, slot)

    with folder.claimed(s.output, record):
        for command in plan.set_up():
            folder.record_command(s.output, shlex.join(command))
            subprocess.run(command, check=True)
        progress = Progress(s.jobs)
        run_jobs(plan.jobs, plan.failed, start, s.jobs, progress)
        folder.save_json(s.output / "choices.json", plan.choices())
        reports = {split: job for split in plan.tests if (job := plan.report(split))}
        for job in reports.values():
            job.marker.unlink(missing_ok=True)  # The seeds and systems may be others now.
        run_jobs(lambda: [*reports.values()], plan.failed, start, s.jobs, progress)
    for split, job in reports.items():
        if job.is_done and job.output:
            print(f"\n{job.output.read_text('utf-8')}")
            print(f"The report on {plan.inputs.given[f'{split}.{s.source_lang}']} is", end=" ")
            print(plan.folder(split) / "report.html")
    if plan.failed:
        raise InputError(
            "these jobs failed, so any report lacks their runs; repeat the command to try again"
            + "".join(f"\n{log}: {_last_line(log)}" for log in sorted(plan.failed))
        )


def _check_flags(plan: Plan) -> None:
    """Have fairseq read each system's flags, and load the BERT's tokenizer and config."""
    s = plan.s
    layers = json.loads(BertTokenizer.from_pretrained(s.bert).config) if s.bert else {}
    for system in plan.systems:
        words = [*plan.train(system, "1", 1, []).command[1:]]
        del words[1:3]  # The --user-dir, which is imported already.
        ours = _read_flags(words[: len(words) - len(s.train_flags)], system.name)
        given = _read_flags(words, system.name)
        if name := next((x for x in _RESERVED if ours[x] != given[x]), None):
            raise InputError(
                f"{flag_name(name)} cannot come after --, since the experiment sets it"
            )
        if given.get("bert_layers", 0) > (most := layers.get("num_hidden_layers", 0)):
            raise InputError(f"{s.bert} has {most} layers; end the command with -- --bert-layers N")


def _read_flags(words: list[str], system: str) -> dict[str, Any]:
    def refuse(message: str) -> NoReturn:
        raise InputError(f"fairseq-train refuses the flags after -- for {system}: {message}")

    parser = options.get_training_parser()
    parser.error = refuse
    return vars(options.parse_args_and_arch(parser, words))


def _last_line(log: Path) -> str:
    return Job(log, ()).read_log().strip().rpartition("\n")[2]
