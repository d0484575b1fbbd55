"""A sweep: several seeds of one config, or of each trial of a search and then of its winner."""

import logging
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lit_drl.errors import DIVERGED, TrainingError, UsageError
from lit_drl.runs.aggregates import interquartile_mean
from lit_drl.runs.jobs import Job, run_jobs
from lit_drl.runs.launch import using_threads
from lit_drl.runs.search import Search, Values, as_flags
from lit_drl.runs.sources import evaluate
from lit_drl.runs.sweep_folder import SweepFolder, sweep_folder

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Outcome:
    """The settings that the search chose, if any, and how they did on seeds that had no part in the choice.

    Attributes:
        folder: Holds those seeds' runs.
        settings: The winner's values.
        scores: Each seed's final evaluation. None where it diverged.
        iqm: The interquartile mean of the others.
    """

    folder: str
    settings: Values
    scores: list[float | None]
    iqm: float


@dataclass
class Sweep:
    """`arguments` are fit's, and come to `config`. `check` raises what fit would, with the given flags added."""

    arguments: list[str]
    config: dict[str, Any]
    check: Callable[[list[str]], object]
    seeds: int
    jobs: int
    search: Search | None
    trials: int

    def run(self, path: Path) -> Outcome:
        own = {"seeds": self.seeds, "search": self.search and self.search.space}
        with sweep_folder(path, own | self.config) as folder:
            self._folder: SweepFolder = folder
            self._failed: list[Path] = []
            self._refused: set[int] = set()
            name, values, first = ".", {}, 0
            if self.search:
                run_jobs(self._trial_jobs(self.search), self.jobs, self._ended)
                best = self._best_trial()
                name, values, first = f"winner/trial-{best}", folder.trials[best], self.seeds
                log.info(f"Trial {best} wins, and runs again on new seeds")
            run_jobs(self._jobs(name, values, first), self.jobs, self._ended)
            self._raise_failures()
            scores = [folder.scores[run] for run in self._runs(name, first)]
        if not (finite := [score for score in scores if score is not None]):
            raise TrainingError(f"Every seed in {path / name} diverged. Lower the learning rate, in a new sweep_dir.")
        return Outcome(str(path / name), values, scores, float(interquartile_mean(finite)))

    def _runs(self, name: str, first: int = 0) -> dict[str, int]:
        """The seed of each run of a group, by its path within the sweep."""
        start = self.config["seed_everything"] + first
        return {Path(name, f"seed-{seed}").as_posix(): seed for seed in range(start, start + self.seeds)}

    def _jobs(self, name: str, values: Values, first: int = 0) -> Iterator[Job]:
        for run, seed in self._runs(name, first).items():
            if run not in self._folder.scores:
                flags = [*self.arguments, *as_flags(values), f"--seed_everything={seed}"]
                yield Job(self._folder.path / run, flags)

    def _trial_jobs(self, search: Search) -> Iterator[Job]:
        trials = self._folder.trials
        for number in range(max(self.trials, len(trials))):
            if number == len(trials):
                history = [(values, self._trial_score(earlier)) for earlier, values in enumerate(trials)]
                self._folder.add_trial(search.propose(history, self.config["seed_everything"]))
            if self._trial_score(number) is None and self._is_valid(number):
                for job in self._jobs(f"trial-{number}", trials[number]):
                    if self._trial_score(number) is None:  # one diverged seed settles it
                        yield job

    def _is_valid(self, number: int) -> bool:
        """Values that work one at a time may not work together."""
        flags = as_flags(self._folder.trials[number])
        log.info(f"Trial {number}: {' '.join(flags)}")
        try:
            self.check(flags)
        except UsageError as error:
            log.warning(f"Trial {number} is refused. {error}")
            self._refused.add(number)
            return False
        return True

    def _trial_score(self, number: int) -> float | None:
        runs = self._runs(f"trial-{number}")
        scores: list[Any] = [self._folder.scores[run] for run in runs if run in self._folder.scores]
        if None in scores or number in self._refused:
            return -math.inf
        return float(interquartile_mean(scores)) if len(scores) == len(runs) else None

    def _best_trial(self) -> int:
        scores = {number: self._trial_score(number) for number in range(len(self._folder.trials))}
        if scored := {number: score for number, score in scores.items() if score not in (None, -math.inf)}:
            return max(scored, key=lambda number: scored[number] or 0)
        self._raise_failures()
        raise TrainingError(
            "Every trial diverged or was refused. Raise --trials, or search elsewhere in a new sweep_dir."
        )

    def _ended(self, job: Job, status: int) -> None:
        run = job.folder.relative_to(self._folder.path).as_posix()
        last_line = job.log.read_text(errors="replace").strip().rpartition("\n")[2]
        if status == 0:
            names = ("episodes", "seed", "stochastic", "opponent")
            settings = {name: self.config["evaluation"].get(name) for name in names}
            with using_threads(1):  # the other jobs have the cores
                score = evaluate(job.folder, **settings, trust=True).mean_return
            self._folder.add_score(run, score)
            log.info(f"{run}: {score:.4g}")
        elif DIVERGED in last_line:
            self._folder.add_score(run, None)
            log.warning(f"{run}: diverged")
        else:  # not recorded, as the cause may pass: a full disk, or a server that is down
            self._failed.append(job.log)
            log.warning(f"{run}: failed with exit status {status}. {last_line}")

    def _raise_failures(self) -> None:
        if self._failed:
            raise TrainingError(
                f"{len(self._failed)} of the sweep's runs failed; see {self._failed[0]}. "
                "The same command tries them again, and keeps the rest."
            )
