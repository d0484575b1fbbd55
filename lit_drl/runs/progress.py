"""Progress in frames: a bar on a terminal, plain lines anywhere else."""

import sys
import time
from typing import Any

from lightning import LightningModule, Trainer
from lightning.pytorch.callbacks import ProgressBar
from tqdm import tqdm

from lit_drl.runs.evaluation import Evaluate

LINE_SECONDS = 10
BAR_SECONDS = 0.2


class FrameProgress(ProgressBar):
    def __init__(self, total_frames: int, evaluate: Evaluate | None) -> None:
        super().__init__()
        self.total_frames, self.evaluate = total_frames, evaluate
        self._enabled = True
        self._bar: tqdm | None = None

    def enable(self) -> None:
        self._enabled = True

    def disable(self) -> None:
        self._enabled = False

    def on_train_start(self, trainer: Trainer, pl_module: Any) -> None:
        self._started = self._shown = time.monotonic()
        self._first_frame = pl_module.frames
        self._enabled &= trainer.is_global_zero
        if self._enabled and sys.stderr.isatty():
            self._bar = tqdm(total=self.total_frames, bar_format="{percentage:3.0f}%|{bar}| {desc}", dynamic_ncols=True)

    def on_train_batch_end(self, trainer: Trainer, pl_module: Any, *_: Any) -> None:
        if time.monotonic() - self._shown >= (LINE_SECONDS if self._bar is None else BAR_SECONDS):
            self._show(pl_module)

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._show(pl_module, finished=True)
        self._close()

    def on_exception(self, trainer: Trainer, pl_module: LightningModule, exception: BaseException) -> None:
        self._close()

    def _close(self) -> None:
        if self._bar is not None:
            self._bar.close()

    def _show(self, algorithm: Any, finished: bool = False) -> None:
        self._shown = time.monotonic()
        elapsed = self._shown - self._started
        rate = max(algorithm.frames - self._first_frame, 1) / elapsed
        parts = [f"{algorithm.frames:,}/{self.total_frames:,} frames"]
        if (recent := algorithm.statistics.recent_return) is not None:
            parts.append(f"return {recent:.4g}")
        if self.evaluate and self.evaluate.latest:
            parts.append(f"eval {self.evaluate.latest.mean_return:.4g}")
        left = tqdm.format_interval(max(self.total_frames - algorithm.frames, 0) / rate)
        parts += [
            f"{rate:,.0f} frames/s",
            f"took {tqdm.format_interval(elapsed)}" if finished else f"{left} left",
        ]
        if self._bar is not None:
            self._bar.n = min(algorithm.frames, self.total_frames)
            self._bar.set_description_str(" | ".join(parts))
        elif self._enabled:
            print(" | ".join(parts), file=sys.stderr, flush=True)
