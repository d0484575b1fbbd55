"""Most tests replace the fit process, which takes seconds to start, by the same command in this process."""

import io
import json
import os
import signal
import time
from contextlib import redirect_stderr
from pathlib import Path

import pytest
import torch

from lit_drl import compare
from lit_drl.cli.configs import read_config
from lit_drl.cli.main import main
from lit_drl.runs import jobs
from lit_drl.runs.checkpoints import read_checkpoint
from lit_drl.runs.folder import holding
from lit_drl.runs.search import Search
from tests.toys import Cue

TINY = "--model.execution eager --model.hidden [] --data.total_frames 8 --data.num_envs 1 --evaluation.every 8"
SWEEP = f"sweep --sweep_dir s --model A2C {TINY} --evaluation.episodes 1 --data.env tests.cli.test_sweep.paying"
UNTRACKED = f"{SWEEP} --trainer.logger false"


def paying(pay=1, bonus=0):
    """An env whose every episode pays `pay + bonus`. 1e38 makes training diverge."""
    if pay == bonus == 2:
        raise ValueError("they must differ")
    env = Cue()
    env.reward = lambda *_: pay + bonus
    return env


@pytest.fixture
def started(monkeypatch):
    """The folders of the jobs that ran."""
    folders = []

    class Ended:
        def __init__(self, job, threads):
            folders.append(job.folder.as_posix())
            job.log.parent.mkdir(parents=True, exist_ok=True)
            with redirect_stderr(io.StringIO()) as output:
                self.returncode = main(["fit", *job.arguments, f"--run_dir={job.folder}"])
            job.log.write_text(output.getvalue())

        def poll(self):
            return self.returncode

    monkeypatch.setattr(jobs, "_start", Ended)
    return folders


def test_a_search_scores_trials_over_seeds_and_runs_the_winner_on_new_ones(cli, started):
    Path("space.yaml").write_text("data.env_kwargs.pay: [1, 5, 1e38]")
    command = f"{UNTRACKED} --search space.yaml --seeds 2 --seed_everything 10 --json --trials"
    status, out, _ = cli(f"{command} 4")
    pays = [trial["data.env_kwargs.pay"] for trial in json.loads(Path("s/sweep.json").read_text())["trials"]]
    assert set(pays) == {1, 5, 1e38}
    folder = f"s/winner/trial-{pays.index(5)}"
    outcome = {"folder": folder, "settings": {"data.env_kwargs.pay": 5}, "scores": [5, 5], "iqm": 5}
    assert (status, json.loads(out)) == (0, outcome)
    trials = [f"s/trial-{n}/seed-{seed}" for n, pay in enumerate(pays) for seed in (10, 11)[: 1 if pay > 5 else 2]]
    assert started == [*trials, f"{folder}/seed-12", f"{folder}/seed-13"]
    assert read_config(f"{folder}/seed-13/config.yaml")["seed_everything"] == 13

    started.clear()
    assert json.loads(cli(f"{command} 5")[1]) == outcome
    assert {Path(run).parent.name for run in started} == {"trial-4"}


def test_values_that_do_not_work_together_fail_their_trial(cli, started):
    status, _, err = cli(f"{UNTRACKED} --search '{{data.env_kwargs.pay: [2], data.env_kwargs.bonus: [2]}}' --trials 1")
    assert (status, started) == (1, [])
    assert "they must differ" in err
    assert "Every trial diverged or was refused" in err


def test_a_failed_run_is_tried_again_and_other_settings_are_refused(cli, started):
    Path("mine.yaml").write_text("data: {env_kwargs: {pay: 3}}")
    command = f"{UNTRACKED} --config mine.yaml --seeds 2"
    with holding(Path("s"), "sweep"):
        assert "Another process" in cli(command)[2]

    with pytest.MonkeyPatch.context() as patch:
        start = jobs._start

        def obstructed(job, threads):
            Path("s/seed-0").touch()
            Path("mine.yaml").write_text("data: {env_kwargs: {pay: 4}}")
            return start(job, threads)

        patch.setattr(jobs, "_start", obstructed)
        status, _, err = cli(command)
    assert status == 1
    assert "1 of the sweep's runs failed; see s/seed-0.log" in err
    assert "data.env_kwargs.pay" in cli(command)[2]
    Path("mine.yaml").write_text("data: {env_kwargs: {pay: 3}}")
    assert "seeds" in cli(f"{command} --seeds 3")[2]
    Path("s/seed-0").unlink()
    assert cli(command)[:2] == (0, "Interquartile mean 3 over seeds (3, 3), in s\n")
    assert started == ["s/seed-0", "s/seed-1", "s/seed-0"]


class Interrupting(Cue):
    """In a job of the test's own sweep, it stops the sweep at its tenth step, and waits for that to reach the job."""

    steps = 0

    def step(self, action):
        self.steps += 1
        if self.steps == 10 and os.environ["SWEEP_PID"] == str(os.getppid()):
            handler, deadline = signal.getsignal(signal.SIGTERM), time.monotonic() + 30
            os.kill(os.getppid(), signal.SIGTERM)
            while signal.getsignal(signal.SIGTERM) is handler and time.monotonic() < deadline:
                time.sleep(0.01)
        return super().step(action)


def test_sigterm_saves_a_real_job_and_the_same_command_finishes_it(cli, mlflow_client, monkeypatch, request):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2]))
    monkeypatch.setenv("SWEEP_PID", str(os.getpid()))
    command = f"{SWEEP} --seeds 2 --data.total_frames 40 --data.env tests.cli.test_sweep.Interrupting"
    assert cli(command)[0] == 143
    assert "Stopped early by SIGTERM" in Path("s/seed-0.log").read_text()
    assert 10 <= read_checkpoint("s/seed-0")["lit_drl"]["counters"]["frames"] < 40
    assert not Path("s/seed-1").exists()

    request.getfixturevalue("started")
    status, out, _ = cli(f"{command} --json")
    assert status == 0
    assert "from frame" in Path("s/seed-0.log").read_text()
    (group,) = compare("s")
    assert (group.label, group.scores) == ("A2C on tests.cli.test_sweep.Interrupting", json.loads(out)["scores"])


def test_jobs_run_side_by_side_and_divide_the_cores(monkeypatch):
    # Each waits until the other has started, so they end only if they run together.
    script = "echo $OMP_NUM_THREADS; touch $0; for i in $(seq 200); do [ -e $1 ] && exit; sleep 0.05; done; exit 1"
    monkeypatch.setattr(jobs, "FIT", ("sh", "-c", script))
    monkeypatch.setattr(torch, "get_num_threads", lambda: 7)
    ended = []
    pair = [jobs.Job(Path("x"), ["a", "b"]), jobs.Job(Path("y"), ["b", "a"])]
    jobs.run_jobs(pair, 2, lambda job, status: ended.append((status, job.log.read_text())))
    assert ended == [(0, "3\n")] * 2


def test_proposals_close_in_on_the_best_values():
    search, history = Search({"rate": {"low": 1e-6, "high": 1, "log": True}, "size": [[1], [2]]}), []
    for _ in range(30):
        values = search.propose(history + [(values, None) for values, _ in history[:1]], seed=0)  # one is running
        history.append((values, -(abs(values["rate"] - 0.01) ** 0.1) if values["size"] == [2] else -float("inf")))
    assert sum(values["size"] == [2] and 1e-3 < values["rate"] < 0.1 for values, _ in history[-10:]) >= 6


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--model.gama 1", "Did you mean 'model.gamma'"),
        ("--run_dir a", "A sweep takes --sweep_dir"),
        ("--jobs 0", "jobs must be a whole number"),
        ("--trials 3", "Give --search too"),
        ("--evaluation.episodes 0", "evaluation.episodes above 0"),
        ("--search space.yml", "There is no file 'space.yml'"),
        ("--search '{a: [1'", "Cannot read --search"),
        ("--search '{model.gama: [1]}'", "Did you mean 'model.gamma'"),
        ("--search '{model.gamma: {low: 0.5, high: 2}}'", "gamma must be a number between 0 and 1"),
        ("--search '{model.gamma: {low: 0.5, high: 0.1}}'", "high for model.gamma must be"),
        ("--search '{model.gamma: {low: 0, high: 0.1, log: true}}'", "low must be above 0"),
        ("--search '{model.gamma: 0.5}'", "needs a list, or low and high"),
        ("--search '{seed_everything: [1, 2]}'", "cannot vary seed_everything"),
    ],
)
def test_bad_input_gets_one_line_and_leaves_nothing(flags, message, cli):
    status, out, err = cli(f"{SWEEP} {flags}")
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert message in err
    assert list(Path().iterdir()) == []
