"""Comparing tracked runs: seeds of equal settings make one group."""

import logging
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from lit_drl.errors import UsageError
from lit_drl.runs.aggregates import bootstrap_interval, interquartile_mean
from lit_drl.runs.plot import Curve, check_plot_name, plot_curves
from lit_drl.runs.store import store
from lit_drl.runs.tracked import tracked_runs

log = logging.getLogger(__name__)

SEED, MODEL, ENV = "seed_everything", "model.class_path", "data.env"
# These do not change what is learned.
INCIDENTAL = (
    *(SEED, "threads", "evaluation.every", "saving", "data.save_replay", "data.num_workers"),
    *("trainer.enable_progress_bar", "trainer.logger", "trainer.profiler"),
)


@dataclass(frozen=True)
class Group:
    """The runs of one choice of settings.

    Attributes:
        label: The algorithm, the env, and the settings that tell it from others with the same two.
        run_ids: Its MLflow runs.
        scores: Each run's last value of the metric.
        iqm: The interquartile mean of those.
        interval: Its 95% bootstrap interval. None for a single run.
    """

    label: str
    run_ids: list[str]
    scores: list[float]
    iqm: float
    interval: tuple[float, float] | None


def compare(*sources: str | Path, metric: str = "eval/return", plot: str | Path | None = None) -> list[Group]:
    """Groups finished runs that differ only in their seed, and returns the groups, highest score first.

    Args:
        *sources: Run folders, folders of those (such as a sweep's), runs:/ URIs or names of MLflow experiments.
        metric: The logged metric to compare.
        plot: A .png, .svg or .pdf file to draw the curves in.
    """
    if not sources:
        raise UsageError("Give run folders, a sweep's folder or an experiment's name to compare.")
    if plot:
        check_plot_name(Path(plot))
    with store("read the runs") as client:
        found = {run.info.run_id: run for source in sources for run in tracked_runs(client, source)}
        grouped = _grouped(_usable(list(found.values()), metric))
        curves = {label: [_curve(client, run, metric) for run in runs] for label, runs in grouped.items()}
    groups = [_summary(label, grouped[label], curves[label]) for label in grouped]
    groups.sort(key=lambda group: (-group.iqm, group.label))
    if plot:
        plot_curves({group.label: curves[group.label] for group in groups}, metric, Path(plot))
    return groups


def _usable(runs: list[Any], metric: str) -> list[Any]:
    finished = [run for run in runs if run.info.status == "FINISHED" and MODEL in run.data.params]
    usable = [run for run in finished if metric in run.data.metrics]
    if not finished:
        raise UsageError(
            "None of these is a finished run in this MLflow store. Resume them, or set MLFLOW_TRACKING_URI."
        )
    if not usable:
        logged = sorted({name for run in finished for name in run.data.metrics})
        raise UsageError(f"None of these runs logged '{metric}'. Choose a metric from: {', '.join(logged)}.")
    if len(usable) < len(runs):
        log.warning(f"Left out {len(runs) - len(usable)} of {len(runs)} runs: unfinished, failed or without {metric}.")
    return usable


def _grouped(runs: list[Any]) -> dict[str, list[Any]]:
    by_settings: dict[frozenset[tuple[str, str]], dict[str, Any]] = defaultdict(dict)
    for run in sorted(runs, key=lambda run: run.info.start_time):
        seed = run.data.params.get(SEED, "")
        by_settings[_settings(run)][seed if seed.isdigit() else run.info.run_id] = run
    if repeats := len(runs) - sum(map(len, by_settings.values())):  # they would narrow the interval falsely
        log.warning(f"Left out {repeats} of {len(runs)} runs, as a later one has the same settings and seed.")
    every = [dict(settings) for settings in by_settings]
    return {_label(dict(settings), every): list(seeds.values()) for settings, seeds in by_settings.items()}


def _settings(run: Any) -> frozenset[tuple[str, str]]:
    """With what a resume has changed, such as the number of frames."""
    changed = {
        name.removeprefix("resumed."): text for name, text in run.data.tags.items() if name.startswith("resumed.")
    }
    skipped = tuple(f"{name}." for name in INCIDENTAL)
    return frozenset(item for item in (run.data.params | changed).items() if not f"{item[0]}.".startswith(skipped))


def _label(settings: dict[str, str], every: list[dict[str, str]]) -> str:
    alike = [other for other in every if all(other.get(name) == settings.get(name) for name in (MODEL, ENV))]
    differing = [name for name in sorted(settings) if any(other.get(name) != settings[name] for other in alike)]
    title = f"{settings[MODEL].removeprefix('lit_drl.')} on {settings.get(ENV)}"
    return ", ".join([title, *(f"{name}={settings[name]}" for name in differing)])


def _curve(client: Any, run: Any, metric: str) -> Curve:
    values = {point.step: point.value for point in client.get_metric_history(run.info.run_id, metric)}
    return Curve(*map(np.array, zip(*sorted(values.items()), strict=True)))


def _summary(label: str, runs: list[Any], curves: list[Curve]) -> Group:
    scores = [float(curve.values[-1]) for curve in curves]
    interval = bootstrap_interval(scores) if len(scores) > 1 else None
    return Group(label, [run.info.run_id for run in runs], scores, float(interquartile_mean(scores)), interval)
