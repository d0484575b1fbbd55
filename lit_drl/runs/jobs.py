"""Running `lit-drl fit` in parallel processes."""

import logging
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import torch

log = logging.getLogger(__name__)

FIT = (sys.executable, "-m", "lit_drl.cli", "fit")
POLL_SECONDS = 0.05


class Job(NamedTuple):
    folder: Path
    arguments: list[str]

    @property
    def log(self) -> Path:
        return self.folder.with_name(f"{self.folder.name}.log")


def run_jobs(jobs: Iterable[Job], parallel: int, ended: Callable[[Job, int], None]) -> None:
    """Calls `ended` with each job and its exit status. A job is drawn only when there is room to start it.

    At Ctrl-C or SIGTERM the jobs save and stop, and then the program ends as the signal would have it.
    """
    waiting, threads = iter(jobs), max(1, torch.get_num_threads() // parallel)
    running: dict[subprocess.Popen[bytes], Job] = {}
    with _noting_signals() as signals:
        try:
            while not signals:
                for process in [process for process in running if process.poll() is not None]:
                    ended(running.pop(process), process.returncode)
                if len(running) < parallel and (job := next(waiting, None)):
                    running[_start(job, threads)] = job
                elif running:
                    time.sleep(POLL_SECONDS)
                else:
                    break
        finally:
            _stop(list(running), signals)
    if signals:
        log.info("Stopped early. The same command goes on from here.")
        raise KeyboardInterrupt if signals[0] == signal.SIGINT else SystemExit(128 + signals[0])


def _start(job: Job, threads: int) -> subprocess.Popen[bytes]:
    job.log.parent.mkdir(parents=True, exist_ok=True)
    with job.log.open("ab") as output:
        return subprocess.Popen(
            [*FIT, *job.arguments, f"--run_dir={job.folder}"],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            env=os.environ | {"OMP_NUM_THREADS": str(threads)},
            start_new_session=True,  # or Ctrl-C would reach it twice, and it would not save
        )


def _stop(processes: list[subprocess.Popen[bytes]], signals: list[int]) -> None:
    """Passes on each signal, so a second one ends the jobs at once."""
    sent = 0
    while any(process.poll() is None for process in processes):
        if sent < max(len(signals), 1):
            sent += 1
            for process in processes:
                process.terminate()
        time.sleep(POLL_SECONDS)


@contextmanager
def _noting_signals() -> Iterator[list[int]]:
    received: list[int] = []
    before = {}
    if threading.current_thread() is threading.main_thread():
        for name in ("SIGINT", "SIGTERM", "SIGHUP"):
            if (number := getattr(signal, name, None)) and signal.getsignal(number) != signal.SIG_IGN:  # as by nohup
                before[number] = signal.signal(number, lambda number, _: received.append(number))
    try:
        yield received
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
