"""Stopping a run cleanly, on all ranks, at Ctrl-C, SIGTERM or SLURM's call to requeue."""

import logging
import signal
import threading
from typing import Any

from lightning import Callback, Trainer
from lightning.pytorch.plugins.environments import SLURMEnvironment

log = logging.getLogger(__name__)


class StopOnSignal(Callback):
    """Ends the run after the current batch, so that it saves.

    Lightning's own handlers act in the middle of a batch: SIGTERM's saves nothing, and both can hang the ranks.
    """

    def __init__(self) -> None:
        self.received = 0  # the signal that the ranks have agreed on
        self._heard = 0
        self._requeue: dict[int, Any] = {}

    def on_train_start(self, trainer: Trainer, pl_module: Any) -> None:
        def stop(number: int, _: Any) -> None:
            self._heard = number
            signal.signal(number, signal.SIG_DFL)  # a second one ends the process at once

        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                signal.signal(number, stop)  # Lightning restores the earlier handlers at the end
            cluster = trainer._accelerator_connector.cluster_environment
            if isinstance(cluster, SLURMEnvironment) and cluster.auto_requeue and cluster.requeue_signal:
                self._requeue[cluster.requeue_signal] = signal.signal(cluster.requeue_signal, stop)

    def on_train_batch_end(self, trainer: Trainer, pl_module: Any, *_: Any) -> None:
        heard = self._heard
        if pl_module.ranks.totals(heard)[0]:
            self.received, trainer.should_stop = max(pl_module.ranks.gather(heard)), True

    def teardown(self, trainer: Trainer, pl_module: Any, stage: str) -> None:
        if callable(handler := self._requeue.get(self.received)):
            handler(self.received, None)  # Lightning's, which asks SLURM to run the command again

    def pass_on(self, rank: int) -> None:
        """Ends the program as the signal would have."""
        if not self.received:
            return
        if rank:
            raise SystemExit  # at any other status, Lightning kills rank 0 while it closes the run
        log.info(f"Stopped early by {signal.Signals(self.received).name}.")
        raise KeyboardInterrupt if self.received == signal.SIGINT else SystemExit(128 + self.received)
