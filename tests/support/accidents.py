"""Runs a function in a forked child, and kills it or fills its disk at a chosen point."""

import io
import logging
import multiprocessing
import os
import resource
import signal
import sys

KILLED, FINISHED = "killed", "finished"
_CHANGES = ("os.rename", "os.remove", "os.rmdir", "os.mkdir", "os.truncate")


def kill(action, before="", skip=0, after_bytes=None):
    """SIGKILL it at a change to a file whose path holds `before`, once `skip` such have passed.

    With `after_bytes`, it goes on from there until a file grows past that size.
    """

    def strike():
        signal.signal(signal.SIGXFSZ, _die)
        _die() if after_bytes is None else _limit_files(after_bytes)

    return _run(action, before, skip, strike)


def fill_disk(action, before="", skip=0, after_bytes=0):
    """As `kill`, but the write fails. Returns the exception's type and message."""
    return _run(action, before, skip, lambda: _limit_files(after_bytes))


def contents(folder):
    """Everything under a folder, hidden or not: each file's bytes, and None for a folder."""
    return {
        str(path.relative_to(folder)): path.read_bytes() if path.is_file() else None
        for path in folder.rglob("*")
    }


def _run(action, text, skip, strike):
    context = multiprocessing.get_context("fork")
    answers, answer = context.Pipe(duplex=False)
    child = context.Process(target=_child, args=(action, text, skip, strike, answer))
    child.start()
    child.join()
    return KILLED if child.exitcode == -signal.SIGKILL else answers.poll() and answers.recv()


def _child(action, text, skip, strike, answer):
    def watch(event, args):
        nonlocal skip
        is_change = event in _CHANGES or (event == "open" and args[2] & (os.O_WRONLY | os.O_RDWR))
        if is_change and text in str(args[:2]) and os.getpid() == pid:
            skip -= 1
            if skip == -1:
                strike()

    # pytest keeps what is printed in files, which the limit would hit.
    sys.stdout = sys.stderr = io.StringIO()
    logging.disable()
    sys.dont_write_bytecode, pid = True, os.getpid()
    sys.addaudithook(watch)
    try:
        action()
        answer.send(FINISHED)
    except BaseException as error:
        answer.send(f"{type(error).__name__}: {error}")


def _limit_files(size):
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))


def _die(*_):
    os.kill(os.getpid(), signal.SIGKILL)
