"""Settings that change with the frame count."""

from dataclasses import dataclass
from typing import Any, TypeAlias, cast

import torch
from torch import nn

from lit_drl.errors import UsageError, in_range, positive, whole


@dataclass
class Linear:
    """A value that moves from `start` to `end` in a straight line, and then stays there.

    Args:
        start: The value at frame 0.
        end: The final value.
        frames: How many frames the move takes.
        fraction: The share of `total_frames` that the move takes, in place of `frames`. Default: all.
    """

    start: float
    end: float
    frames: int | None = None
    fraction: float | None = None

    def __post_init__(self) -> None:
        self.start, self.end = (in_range("A schedule's value", value) for value in (self.start, self.end))
        if self.frames is not None and self.fraction is not None:
            raise UsageError("A schedule takes frames or fraction, not both. Give the whole schedule anew.")
        if self.fraction is not None:
            self.fraction = positive("A schedule's fraction", self.fraction, 1)
        if self.frames is not None:
            self.frames = whole("A schedule's frames", self.frames)


def falling_rate(start: float) -> Linear:
    """Heads for 0 at the run's end, but stops at a tenth, so that a run which is made longer still learns."""
    return Linear(start, start / 10, fraction=0.9)


# The dict comes first, so that a later config's schedule replaces an earlier one and is not merged into it.
Schedule: TypeAlias = float | dict[str, float | None] | Linear


def checked(name: str, schedule: Schedule | None, high: float = float("inf")) -> Any:
    """`schedule`, if it is unset or stays between 0 and `high`. It may come as the dict of a `Linear`."""
    if schedule is None:
        return None
    if isinstance(schedule, dict):
        if not {"start", "end"} <= set(schedule) <= {"start", "end", "frames", "fraction"}:
            raise UsageError(
                f"{name} has {list(schedule)}. A schedule has start and end, and may have frames or fraction."
            )
        schedule = Linear(**cast(Any, schedule))
    if not isinstance(schedule, Linear):
        return in_range(name, schedule, 0, high)
    in_range(name, max(schedule.start, schedule.end), 0, high)
    return schedule


def value_at(schedule: Schedule, frames: int, total_frames: int) -> float:
    if not isinstance(schedule, Linear):
        return cast(float, schedule)
    progress = min(frames / (schedule.frames or (schedule.fraction or 1) * total_frames), 1)
    return schedule.start * (1 - progress) + schedule.end * progress


class Scheduled(nn.Module):
    """A schedule's current value as a tensor, because a capture would freeze a Python number.

    The algorithm finds these among its modules, moves them along and logs them under `name`.
    """

    value: torch.Tensor

    def __init__(self, name: str, schedule: Schedule) -> None:
        super().__init__()
        self.name, self.schedule = name, schedule
        self.register_buffer("value", torch.tensor(float(value_at(schedule, 0, 1))), persistent=False)

    def move_to(self, frames: int, total_frames: int) -> float:
        value = value_at(self.schedule, frames, total_frames)
        self.value.fill_(value)
        return value
