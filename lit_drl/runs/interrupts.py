"""Stopping a run cleanly at Ctrl-C or SIGTERM."""

import logging
import signal
import threading
from typing import Any

from lightning import Callback, LightningModule, Trainer

log = logging.getLogger(__name__)


class StopOnSignal(Callback):
    """Ends the run after the current batch, so that it saves. Lightning's own handlers save nothing."""

    received: int | None = None

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        def stop(number: int, _: Any) -> None:
            self.received, trainer.should_stop = number, True
            signal.signal(number, signal.SIG_DFL)  # a second one ends the process at once

        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                signal.signal(number, stop)  # Lightning restores the earlier handlers at the end

    def pass_on(self) -> None:
        """Ends the program as the signal would have."""
        if self.received is not None:
            log.info(f"Stopped early by {signal.Signals(self.received).name}.")
            raise KeyboardInterrupt if self.received == signal.SIGINT else SystemExit(128 + self.received)
