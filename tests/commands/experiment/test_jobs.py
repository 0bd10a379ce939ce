"""Jobs as real processes, on this machine and through submitit."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from fairseq_syntax.errors import InputError
from fairseq_syntax.experiment.jobs import Job, is_done, on_cluster, on_this_machine, run_jobs


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    os.mkfifo("pipe")


@pytest.mark.parametrize("through_submitit", [False, True])
def test_jobs_run_side_by_side_and_a_failure_stops_only_what_needs_it(through_submitit):
    if through_submitit:
        pytest.importorskip("submitit")
    start = on_cluster(Path("logs"), ["cluster=local"]) if through_submitit else on_this_machine(2)
    jobs = [
        Job(Path("blocked.log"), "true", [Path("reader.log"), Path("bad.log")]),
        Job(Path("reader.log"), "cat pipe"),  # Neither of these two can end without the other.
        Job(Path("writer.log"), "echo hello > pipe"),
        Job(Path("bad.log"), "cat reader.log && false", [Path("reader.log")]),
    ]
    run_jobs(lambda: jobs, failed := set(), start, 2)
    assert [is_done(job.log) for job in jobs] == [False, True, True, False]
    assert failed == {Path("bad.log")} and Path("bad.log").read_text() == "hello\n"


def test_each_slot_has_one_gpu_and_a_share_of_the_cores(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,6")
    monkeypatch.setattr(torch, "get_num_threads", lambda: 7)
    jobs = [Job(Path(f"{x}.log"), "echo $CUDA_VISIBLE_DEVICES $OMP_NUM_THREADS") for x in "ab"]
    run_jobs(lambda: jobs, set(), on_this_machine(2), 2)
    assert [job.log.read_text() for job in jobs] == ["4 3\n", "6 3\n"]


def test_the_bar_counts_the_updates_in_the_logs(capsys):
    Path("a.log").write_text("epoch 001: 300 / 1000 loss=5, num_updates=300, lr=0.1\n")
    run_jobs(lambda: [Job(Path("a.log"), "true", updates=1000)], set(), on_this_machine(1), 1)
    assert "300/1000" in capsys.readouterr().err


def test_killing_the_command_kills_its_jobs_and_their_workers():
    script = (
        "from pathlib import Path; from fairseq_syntax.experiment.jobs import *; "
        "job = Job(Path('a.log'), '(sleep 600 & sleep 600) > pipe'); "
        "run_jobs(lambda: [job], set(), on_this_machine(1), 1)"
    )
    with subprocess.Popen([sys.executable, "-c", script]) as command, open("pipe") as pipe:
        with pytest.raises(InputError, match="another run is writing"):
            on_this_machine(1)(Job(Path("a.log"), "true"), 0)
        command.kill()
        assert pipe.read() == ""  # It ends when no process is left to write to it.
    assert not is_done(Path("a.log"))
