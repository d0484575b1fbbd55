"""Reading from the MLflow store: its client, and the checkpoint that an MLflow URI stands for."""

import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from lit_drl.errors import TrainingError, UsageError
from lit_drl.runs.tracking import brief, tracking_uri, without_credentials

MODEL_CHECKPOINT = "artifacts/policy.ckpt"  # within a registered model
RUN_CHECKPOINT = "checkpoints/last.ckpt"  # among a run's artifacts
MODEL_URI = re.compile(r"models:/(?P<name>[^/@]+)(?:@(?P<alias>[\w-]+)|/(?P<version>\d+))")
RUN_URI = re.compile(r"runs:/(?P<id>\w+)(?:/(?P<path>[\w/-]+\.ckpt)?)?")
NOT_FOUND = "RESOURCE_DOES_NOT_EXIST"


def is_uri(source: str | Path) -> bool:
    return str(source).startswith(("models:", "runs:"))


@contextmanager
def store(purpose: str, create: bool = False) -> Iterator[Any]:
    """An `MlflowClient`. Whatever goes wrong with it becomes one line that holds no credentials."""
    os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")
    uri = tracking_uri()
    from mlflow import MlflowClient

    if (
        not create
        and uri.startswith("sqlite:///")
        and not Path(uri.removeprefix("sqlite:///").partition("?")[0]).exists()
    ):
        raise UsageError(
            f"Cannot {purpose}: there is no MLflow store at {uri}. "
            "Run this in the folder that holds mlflow.db, or set MLFLOW_TRACKING_URI."
        )
    try:
        yield MlflowClient(uri)
    except (UsageError, TrainingError):
        raise
    except Exception as error:
        raise UsageError(
            f"Cannot {purpose} in the MLflow store at {without_credentials(uri)} ({brief(error)}). "
            "Check the name, and that MLFLOW_TRACKING_URI names the right store and that it is up."
        ) from None


def unless_missing(get: Any, *arguments: Any) -> Any:
    """What one of the client's getters finds, or None."""
    try:
        return get(*arguments)
    except Exception as error:
        if getattr(error, "error_code", None) != NOT_FOUND:
            raise
        return None


@contextmanager
def fetched(uri: str) -> Iterator[Path]:
    """A copy of the checkpoint of a registered model or a run. A model's code is not even downloaded."""
    if not (parts := RUN_URI.fullmatch(uri) or MODEL_URI.fullmatch(uri)):
        raise UsageError(
            f"Cannot read the MLflow URI '{without_credentials(uri)}'. "
            "Write models:/NAME@ALIAS, models:/NAME/VERSION or runs:/ID."
        )
    with tempfile.TemporaryDirectory() as folder:
        with store(f"find {uri}") as client:
            from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

            if parts.re is RUN_URI:
                root, path = client.get_run(parts["id"]).info.artifact_uri, parts["path"] or RUN_CHECKPOINT
                remedy = "A run uploads it when it ends; until then, give the run's folder."
            else:
                version = parts["version"] or client.get_model_version_by_alias(parts["name"], parts["alias"]).version
                root, path = client.get_model_version_download_uri(parts["name"], version), MODEL_CHECKPOINT
                remedy = "Give a model that `lit-drl register` made."
            files = get_artifact_repository(root, tracking_uri=client.tracking_uri)
            if path not in (file.path for file in files.list_artifacts(path.rpartition("/")[0] or None)):
                raise UsageError(f"{uri} has no {path}. {remedy}")
            copy = files.download_artifacts(path, folder)
        yield Path(copy)
