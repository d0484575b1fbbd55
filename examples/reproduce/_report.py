"""What the reproductions share: a quiet training run, a plot, and a table of measured and published figures."""

import logging
import sys
import time
import warnings
from pathlib import Path

import lightning as L
import torch
from matplotlib.figure import Figure

PLOTS = Path("plots")

torch.set_num_threads(1)  # the networks are tiny
logging.getLogger("lightning.pytorch").setLevel(logging.WARNING)
warnings.filterwarnings("ignore", "GPU available but not used")


class _After(L.Callback):
    def __init__(self, after):
        self.after = after

    def on_train_batch_end(self, trainer, model, outputs, experience, index):
        if self.after(model, experience):
            trainer.should_stop = True


def fit(model, data, seed, after=lambda model, experience: None):
    """Trains and returns `model`. `after` is called after each collection, and stops the run by returning true."""
    L.seed_everything(seed, verbose=False)
    quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    L.Trainer(accelerator="cpu", enable_model_summary=False, callbacks=_After(after), **quiet).fit(model, data)
    return model


class Report:
    """Draw on `axes`, call `compare` for each figure, then `finish`."""

    def __init__(self, title, panels=1):
        self.title, self.rows, self.started = title, [], time.perf_counter()
        self.figure = Figure(figsize=(5.5 * panels, 4), layout="constrained")
        self.figure.suptitle(title)
        self.axes = self.figure.subplots(1, panels)  # one Axes, or an array of them

    def compare(self, what, measured, published, holds):
        """Adds a row. `holds` says whether the effect is there."""
        shown = f"{measured:.4g}" if isinstance(measured, float) else str(measured)
        self.rows.append((what, shown, str(published), "ok" if holds else "MISSING"))

    def finish(self):
        """Saves the plot, prints the table, and exits with 1 if an effect is missing."""
        for axes in self.figure.axes:
            if axes.get_legend_handles_labels()[0]:
                axes.legend()
        PLOTS.mkdir(exist_ok=True)
        plot = PLOTS / f"{Path(sys.argv[0]).stem}.png"
        self.figure.savefig(plot, dpi=110)
        table = [("", "measured", "published", ""), *self.rows]
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        print(self.title)
        for row in table:
            print("  " + "  ".join(map(str.ljust, row, widths)).rstrip())
        print(f"  Took {time.perf_counter() - self.started:.0f} s. The plot is {plot}.")
        sys.exit(any(verdict != "ok" for *_, verdict in self.rows))
