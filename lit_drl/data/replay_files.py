"""One rank's replay on disk, in pieces that are each written once."""

import secrets
from pathlib import Path
from typing import Any

import torch

from lit_drl.data.storage import TransitionStorage
from lit_drl.errors import UsageError
from lit_drl.storing import atomic_write, packed, read_tensors, unpacked

FOLDER = "replay"  # beside the checkpoint


class ReplayFiles:
    """`index` lists the pieces that make up the saved replay, each with the step that it ends before."""

    def __init__(self, checkpoints: Path, rank: int) -> None:
        self.folder, self._prefix = checkpoints / FOLDER, f"rank{rank}-"
        self.index: list[tuple[str, int]] = []

    @property
    def saved_steps(self) -> int:
        return self.index[-1][1] if self.index else 0

    def save(self, storage: TransitionStorage) -> None:
        """Writes the steps that are new. No file of an earlier checkpoint changes."""
        self.index = [(name, stop) for name, stop in self.index if stop > storage.oldest_needed]
        for piece in storage.pieces(self.saved_steps):
            name = f"{self._prefix}{piece['stop']}-{secrets.token_hex(4)}.pt"  # no other run's file can pass for it
            with atomic_write(self.folder / name) as file:
                torch.save(packed(piece), file)
            self.index.append((name, piece["stop"]))

    def prune(self) -> None:
        """Deletes what `index` does not list: once a checkpoint holds `index`, nothing needs it."""
        kept = {name for name, _ in self.index}
        for path in self.folder.glob(f"{self._prefix}*.pt*"):
            if path.name not in kept:
                path.unlink()

    def has(self, index: Any) -> bool:
        return all((self.folder / Path(name).name).is_file() for name, _ in index)

    def load(self, index: Any, storage: TransitionStorage) -> None:
        for name, _ in index:
            path = self.folder / Path(name).name
            try:
                storage.load_piece(unpacked(read_tensors(path)))
            except Exception as error:
                raise UsageError(
                    f"'{path}' is damaged. Copy it again, or delete it to fill the replay anew."
                ) from error
        self.index = list(index)
