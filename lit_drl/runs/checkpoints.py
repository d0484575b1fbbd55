"""Writing checkpoints so that a crash cannot damage one, and reading them without running code."""

import os
import time
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import torch
from lightning import Callback, LightningModule, Trainer
from lightning.pytorch.plugins.io import TorchCheckpointIO

from lit_drl.contracts import CHECKPOINT_KEY, FORMAT_VERSION
from lit_drl.errors import TrainingError, UsageError

LAST = Path("checkpoints/last.ckpt")
BEST = Path("checkpoints/best.ckpt")
SAVE_SECONDS = 60


@contextmanager
def atomic_write(path: Path) -> Iterator[IO[bytes]]:
    """A file that replaces `path` once it is whole and on disk."""
    partial = path.with_name(f"{path.name}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except (OSError, RuntimeError) as error:  # torch reports a full disk as a RuntimeError
        raise TrainingError(
            f"Cannot write {path}: {error.__context__ or error}. Check the disk's free space."
        ) from error
    finally:
        partial.unlink(missing_ok=True)


class AtomicCheckpointIO(TorchCheckpointIO):
    # Lightning moves the file in from the temp folder, which copies it when that is another disk.
    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        with atomic_write(Path(path)) as file:
            torch.save(checkpoint, file)


class SaveLast(Callback):
    """Saves every minute and at the end. Lightning's own timer never fires under manual optimisation."""

    def __init__(self, run_dir: Path) -> None:
        self.path = run_dir / LAST
        self._saved_at = time.monotonic()

    def on_train_batch_end(self, trainer: Trainer, *_: Any) -> None:
        if time.monotonic() - self._saved_at >= SAVE_SECONDS:
            self.save(trainer)

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.save(trainer)

    def save(self, trainer: Trainer) -> None:
        trainer.save_checkpoint(self.path)
        self._saved_at = time.monotonic()


def read_checkpoint(source: str | Path) -> dict[str, Any]:
    """The checkpoint in a file, or the last one of a run folder."""
    path = Path(source).expanduser()
    if not path.exists():
        raise UsageError(f"There is no run folder or checkpoint at '{source}'.")
    if path.is_dir():
        path /= LAST
        if not path.exists():
            raise UsageError(f"'{source}' has no {LAST}. Give a run folder, or a checkpoint file.")
    with expecting_damage(path):
        with zipfile.ZipFile(path) as archive:
            if archive.testzip():  # torch.load checks no CRC, and would load flipped bits
                raise zipfile.BadZipFile
        checkpoint = torch.load(path, map_location="cpu", weights_only=True)
        version = int(checkpoint[CHECKPOINT_KEY]["format_version"])
    if version > FORMAT_VERSION:
        raise UsageError(
            f"'{path}' has format {version}, and this release reads up to {FORMAT_VERSION}. Upgrade lit_drl."
        )
    return checkpoint


@contextmanager
def expecting_damage(source: str | Path) -> Iterator[None]:
    """A broken file can fail in any way while it is taken apart."""
    try:
        yield
    except (UsageError, PermissionError):
        raise
    except Exception as error:
        raise UsageError(
            f"'{source}' is damaged, or is not a lit_drl checkpoint ({type(error).__name__}). "
            "Copy it again, or use the run's other checkpoint."
        ) from error
