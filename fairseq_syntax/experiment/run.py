"""Checks an experiment, and then runs what is left of it."""

import json
import shlex
from argparse import Namespace
from pathlib import Path
from typing import Any, NoReturn

from fairseq import options

from fairseq_syntax.data.codecs.bert_tokenizer import BertTokenizer
from fairseq_syntax.errors import InputError, flag_name
from fairseq_syntax.experiment import folder, jobs
from fairseq_syntax.experiment.plan import BEST, Plan, quote
from fairseq_syntax.experiment.systems import baseline_of
from fairseq_syntax.io.writing import claim

# These flags of fairseq-train decide which system a run is, its budget, the data that it is tuned
# on, and where its results are found.
_RESERVED = (
    *("arch", "graph_fusion", "graph_control", "lr", "seed", "distributed_world_size"),
    *("max_epoch", "max_update", "batch_size", "max_tokens", "update_freq", "patience"),
    *("stop_time_hours", "train_subset", "valid_subset", "disable_validation", "log_format"),
    *("save_dir", "restore_file", "no_save", "no_last_checkpoints", "checkpoint_suffix"),
)


def run_experiment(args: Namespace) -> None:
    out = args.output
    if set(str(out)) & {",", ":"}:
        raise InputError("fairseq cannot read a folder with , or : in its path; change -o")
    if args.source_lang == args.target_lang:
        raise InputError(f"the source and target language are both {args.source_lang!r}")
    if "," in args.trainpref + args.validpref:
        raise InputError("--trainpref and --validpref take one prefix each")
    if bool(args.bert) != (baseline_of(args.systems[0]) == "bert_transformer"):
        raise InputError("--bert is needed for sgbc and sgbd, and is for no other system")
    plan = Plan(args)
    _check_flags(args, plan)
    folder.check_unchanged(out, record := folder.describe(args, plan))
    folder.check_rates(out, plan)
    links = {plan.file(name): path.resolve() for name, path in plan.inputs.given.items()}
    if args.dry_run:
        print(f"# {BEST} stands for a value that will be chosen on validation data.")
        print("mkdir -p", quote(plan.text))
        print(*(f"ln -sf {quote(path, link)}" for link, path in links.items()), sep="\n")
        for job in filter(None, [*plan.jobs(), *map(plan.report, plan.tests)]):
            print(job.command)
        return
    is_local = args.slurm is None
    launch = jobs.on_this_machine(args.jobs) if is_local else jobs.on_cluster(plan.logs, args.slurm)

    def start(job: jobs.Job, slot: int) -> Any:
        folder.record_command(out, job.command)
        return launch(job, slot)

    out.mkdir(parents=True, exist_ok=True)
    with (out / ".lock").open("ab") as lock:
        claim(lock, out)
        folder.save_json(out / folder.RECORD, record)
        for link in filter(Path.is_symlink, plan.text.glob("*")):
            link.unlink()  # The user's files may have moved, and no parse may go through a link.
        plan.text.mkdir(exist_ok=True)
        folder.record_command(out, f"mkdir -p {quote(plan.text)}")
        for link, path in links.items():
            link.symlink_to(path)
            folder.record_command(out, f"ln -sf {quote(path, link)}")
        jobs.run_jobs(plan.jobs, plan.failed, start, args.jobs)
        folder.save_json(out / "choices.json", dict(plan.choices()))
        for stale in [*plan.logs.glob("compare-*")]:
            stale.unlink()  # The seeds and systems may be others now.
        reports = {split: report for split in plan.tests if (report := plan.report(split))}
        jobs.run_jobs(lambda: [*reports.values()], plan.failed, start, args.jobs)
    for split, job in reports.items():
        _, *verdicts = jobs.read_log(job.log).partition("\nAgainst ")  # Groups are in the report.
        print(f"\n# {plan.inputs.prefixes[split]}", *verdicts, sep="")
    if plan.failed:
        ends = (f"{x}: {jobs.read_log(x).strip().rpartition(chr(10))[2]}" for x in plan.failed)
        problem = (
            "these jobs failed, so any report lacks their runs; to try again, repeat the command"
        )
        raise InputError("\n".join([problem, *sorted(ends)]))


def _check_flags(args: Namespace, plan: Plan) -> None:
    """Have fairseq read each system's flags, and load the BERT's tokenizer and config."""
    bert = json.loads(BertTokenizer.from_pretrained(args.bert).config) if args.bert else {}
    for system in plan.systems:
        run = plan.train(system, "-1", -1, [])  # Any rate or seed of the user's differs from these.
        _, data, _, _, *flags = shlex.split(run.command)  # Without --user-dir.
        ours = _read_flags([data, *flags[: len(flags) - len(args.flags)]], system.name)
        given = _read_flags([data, *flags], system.name)
        if name := next((x for x in _RESERVED if ours.get(x) != given.get(x)), None):
            raise InputError(
                f"{flag_name(name)} cannot come after --; the experiment needs its own"
            )
        if given.get("bert_layers", 0) > (most := bert.get("num_hidden_layers", 0)):
            raise InputError(f"{args.bert} has only {most} layers; add -- --bert-layers {most}")


def _read_flags(words: list[str], system: str) -> dict[str, Any]:
    def refuse(message: str) -> NoReturn:
        raise InputError(f"fairseq-train refuses the flags after -- for {system}: {message}")

    parser = options.get_training_parser()
    parser.error = refuse
    return vars(options.parse_args_and_arch(parser, words))
