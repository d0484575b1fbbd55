"""MLflow tracking that needs no set-up and never holds up training."""

import logging
import os
import re
import tempfile
import threading
import time
import zlib
from collections import deque
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from filelock import FileLock
from lightning.pytorch.loggers import MLFlowLogger

from lit_drl.errors import UsageError

log = logging.getLogger(__name__)

FLUSH_SECONDS = 5
METRICS_PER_CALL = 1000  # MLflow's limit


class Tracker(MLFlowLogger):
    """Logs to `MLFLOW_TRACKING_URI`, or else to mlflow.db in the working folder.

    A call to MLflow costs milliseconds, so metrics queue up and a thread sends them every few seconds.
    """

    def __init__(self, experiment: str, run_name: str) -> None:
        os.environ.setdefault("MLFLOW_LOGGING_LEVEL", "WARNING")
        os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")  # it shows credentials
        os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "1")  # the queue retries
        uri, artifacts = os.environ.get("MLFLOW_TRACKING_URI"), None
        if not uri:
            uri, artifacts = (
                f"sqlite:///{Path('mlflow.db').resolve()}",
                Path("mlartifacts").resolve().as_uri(),
            )
        self._queue: deque[tuple[str, float, int, int]] = deque()
        self._finished = threading.Event()
        self._sender = threading.Thread(target=self._send_until_finished, daemon=True)
        self._failing = False
        try:
            # Runs that start together would each try to create the database and the experiment.
            with FileLock(Path(tempfile.gettempdir(), f"lit-drl-{zlib.crc32(uri.encode())}.lock"), mode=0o666):
                super().__init__(_live_name(experiment, uri), run_name, uri, artifact_location=artifacts)
                self.experiment.get_experiment(self.experiment_id)
        except Exception as error:
            raise UsageError(
                f"Cannot start an MLflow run at {without_credentials(uri)} ({_brief(error)}). "
                "Set MLFLOW_TRACKING_URI to a server or database that is up, or unset it to use ./mlflow.db."
            ) from None
        finally:
            if artifacts:  # MLflow exports the URI, and a later run would take it for the user's choice
                os.environ.pop("MLFLOW_TRACKING_URI", None)
        self._sender.start()

    def log_config(self, config: dict[str, Any], file: Path) -> None:
        try:
            self.log_hyperparams(dict(_flattened(config)))
            self.experiment.log_artifact(self.run_id, str(file))
        except Exception as error:
            log.warning(f"MLflow did not take the run's config ({_brief(error)}). It is in {file}.")

    def log_metrics(self, metrics: Mapping[str, float], step: int | None = None) -> None:
        now = int(time.time() * 1000)
        self._queue.extend((_legal(name), float(value), now, step or 0) for name, value in metrics.items())

    def finalize(self, status: str = "success") -> None:
        if self._finished.is_set():
            return
        self._finished.set()
        self._sender.join()
        try:
            super().finalize(status)
        except Exception as error:
            log.warning(f"MLflow could not close the run, and misses {len(self._queue)} values ({_brief(error)}).")

    def _send_until_finished(self) -> None:
        while not self._finished.wait(FLUSH_SECONDS):
            self._send()
        self._send()

    def _send(self) -> None:
        from mlflow.entities import Metric

        while self._queue:
            values = [self._queue.popleft() for _ in range(min(len(self._queue), METRICS_PER_CALL))]
            try:
                self.experiment.log_batch(self.run_id, metrics=[Metric(*value) for value in values])
            except Exception as error:
                self._queue.extendleft(reversed(values))
                if not self._failing:
                    log.warning(f"MLflow is not answering ({_brief(error)}). Metrics are kept until it does.")
                self._failing = True
                return
            self._failing = False


def _live_name(experiment: str, uri: str) -> str:
    """MLflow keeps the name of a deleted experiment taken."""
    from mlflow import MlflowClient

    client, name, count = MlflowClient(uri), experiment, 1
    while (found := client.get_experiment_by_name(name)) and found.lifecycle_stage == "deleted":
        count += 1
        name = f"{experiment} ({count})"
    return name


def without_credentials(text: str) -> str:
    return re.sub(r"://\S*@", "://", text)


def _brief(error: Exception) -> str:
    return without_credentials(str(error).partition("\n")[0])[:200]


def _legal(name: str) -> str:
    """MLflow refuses other characters, and with them the whole batch."""
    return re.sub(r"[^\w\-/ ]|(?<=/)/|^/|/$", "_", name)[:250]


def _flattened(config: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in config.items():
        if isinstance(value, dict) and value:
            yield from _flattened(value, prefix if name == "init_args" else f"{prefix}{_legal(str(name))}.")
        else:
            yield prefix + _legal(str(name)), value
