"""Finding the tracked runs of run folders, sweep folders and experiments."""

import logging
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from lit_drl.errors import UsageError, suggestion
from lit_drl.runs.folder import RECORD, read_record
from lit_drl.runs.store import RUN_URI, unless_missing

log = logging.getLogger(__name__)


def tracked_runs(client: Any, source: str | Path) -> list[Any]:
    """MLflow's runs for a runs:/ URI, for the run folders in or under a folder, or for an experiment's name."""
    if uri := RUN_URI.fullmatch(str(source)):
        return [client.get_run(uri["id"])]
    if folders := list(_run_folders(Path(source).expanduser())):
        return [run for folder in folders if (run := _run_of(client, folder))]
    # By name and with no filter, so that no text of the user's is read as a query.
    experiment = client.get_experiment_by_name(str(source))
    if experiment is None:
        nearest = suggestion(str(source), [each.name for each in client.search_experiments()])
        raise UsageError(f"'{source}' is neither a folder with runs in it nor an MLflow experiment.{nearest}")
    runs = list(page := client.search_runs([experiment.experiment_id]))
    while page.token:
        runs += (page := client.search_runs([experiment.experiment_id], page_token=page.token))
    return runs


def _run_folders(root: Path) -> Iterator[Path]:
    for folder, subfolders, files in os.walk(root):
        subfolders.sort()
        if RECORD in files:
            subfolders.clear()
            yield Path(folder)


def _run_of(client: Any, folder: Path) -> Any:
    run_id = read_record(folder).get("mlflow_run_id")
    run = run_id and unless_missing(client.get_run, run_id)
    if not run:
        log.warning(f"Left out {folder}: it {'is tracked in another MLflow store' if run_id else 'is not tracked'}.")
    return run
