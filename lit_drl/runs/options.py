"""How a run is kept, beside its model, data and trainer."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from lit_drl.errors import UsageError, whole
from lit_drl.runs.checkpoints import LAST
from lit_drl.runs.evaluation import Evaluation
from lit_drl.runs.saving import Saving
from lit_drl.runs.tracking import without_credentials


@dataclass
class RunOptions:
    """The arguments of `train` of the same names."""

    run_dir: Any
    evaluation: Evaluation
    saving: Saving
    threads: int | None
    init_from: str | Path | None
    ckpt_path: str | Path | None
    trust: bool
    reward_from: str | Path | None = None

    def __post_init__(self) -> None:
        self.run_dir = None if self.run_dir is None else Path(self.run_dir).expanduser()
        self.threads = None if self.threads is None else whole("threads", self.threads)
        if self.init_from and self.ckpt_path and not self.asks_to_resume:
            raise UsageError("init_from starts a new run and ckpt_path goes on with one. Give one of them.")
        if self.reward_from and self.ckpt_path and not self.asks_to_resume:
            raise UsageError("ckpt_path goes on with the reward that it holds. To change that, use init_from.")

    @property
    def own_checkpoint(self) -> Path | None:
        """The last checkpoint in `run_dir`, if it has one."""
        return self.run_dir / LAST if self.run_dir and (self.run_dir / LAST).exists() else None

    @property
    def asks_to_resume(self) -> bool:
        """Whether `ckpt_path` names `run_dir`'s own run, which lets some settings change."""
        if not (self.run_dir and self.ckpt_path):
            return False
        return Path(self.ckpt_path).expanduser().resolve() in (self.run_dir.resolve(), (self.run_dir / LAST).resolve())

    def describe(self) -> dict[str, Any]:
        sources = {"init_from": self.init_from, "ckpt_path": self.ckpt_path, "reward_from": self.reward_from}
        return {
            "threads": self.threads,
            **{name: source and without_credentials(str(source)) for name, source in sources.items()},
            "evaluation": asdict(self.evaluation),
            "saving": asdict(self.saving),
        }
