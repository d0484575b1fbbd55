"""The run folder."""

import itertools
import json
import re
from datetime import datetime
from pathlib import Path
from typing import Any

from lit_drl.config_text import dump_yaml
from lit_drl.contracts import FORMAT_VERSION
from lit_drl.errors import UsageError
from lit_drl.runs.checkpoints import atomic_write

CONFIG = "config.yaml"
RECORD = "run.json"


def claim_folder(run_dir: str | Path | None, name: str) -> Path:
    """Makes a run's folder, which no other run has or can take. By default it is a new one under runs/."""
    if run_dir is not None:
        if not _claim(folder := Path(run_dir).expanduser()):
            raise UsageError(f"'{run_dir}' is not empty, and a run is never overwritten. Choose another run_dir.")
        return folder
    stem = re.sub(r"[^\w.]+", "-", f"{name}-{datetime.now():%Y%m%d-%H%M%S}").lower()
    folders = (Path("runs", stem if count == 1 else f"{stem}-{count}") for count in itertools.count(1))
    return next(filter(_claim, folders))


def release_folder(folder: Path) -> None:
    """Undoes `claim_folder` for a run that never started."""
    (folder / RECORD).unlink()
    folder.rmdir()


def write_records(folder: Path, config: dict[str, Any], mlflow_run_id: str | None) -> None:
    with atomic_write(folder / CONFIG) as file:
        file.write(dump_yaml(config).encode())
    with atomic_write(folder / RECORD) as file:
        file.write(json.dumps({"format_version": FORMAT_VERSION, "mlflow_run_id": mlflow_run_id}).encode())


def _claim(folder: Path) -> bool:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if any(folder.iterdir()):
            return False
        (folder / RECORD).touch(exist_ok=False)  # of two racing runs, one fails here
    except OSError as error:
        if isinstance(error, FileExistsError) and folder.is_dir():
            return False
        raise UsageError(f"Cannot make the run folder '{folder}': {error.strerror}. Choose another run_dir.") from error
    return True
