"""Dyna-Q (Sutton, 1990; Sutton and Barto, section 8.2)."""

from typing import Any

import numpy as np

from lit_drl.algorithms.classic.control import Control
from lit_drl.algorithms.classic.incremental import Incremental, Transition
from lit_drl.algorithms.classic.q_learning import q_step
from lit_drl.errors import whole
from lit_drl.objectives.temporal import Stream


class DynaQ(Control, Incremental):
    """Q-learning from each step, and then from steps that a model recalls.

    The model keeps the last outcome of each action in each state, so it takes the env to be deterministic.
    With tiles, a state is a set of active tiles.

    Args:
        planning_steps: Updates from the model per frame, each of a random state seen and a random action tried there.
    """

    kinds = ("tiles", "one-hot")
    unused = {"trace_decay": 0.0}  # noqa: RUF012

    def __init__(self, *, planning_steps: int = 5, **settings: Any) -> None:
        super().__init__(**settings)
        self.planning_steps = whole("planning_steps", planning_steps, 0)

    def start(self, envs: int) -> None:
        super().start(envs)
        self.model: list[list[Transition]] = []  # by state, in the order that they were first seen
        self._places: dict[Any, list[Transition]] = {}

    def learn(self, stream: Stream, step: Transition) -> float:
        error = q_step(self.w, None, 0.0, step, self.alpha)
        self._remember(step)
        for _ in range(self.planning_steps):
            q_step(self.w, None, 0.0, self.one_of(self.one_of(self.model)), self.alpha)
        return error

    def rank_state(self) -> dict[str, Any]:
        steps: list[Any] = [step for outcomes in self.model for step in outcomes]
        model = {
            "codes": np.array([(step.x.code, step.next_x.code) for step in steps]),
            "outcomes": [(step.action, step.reward, step.discount, list(step.next_legal)) for step in steps],
        }
        return super().rank_state() | {"model": model}

    def load_rank_state(self, state: dict[str, Any]) -> None:
        super().load_rank_state(state)
        point: Any = self.value_function.point
        for codes, (action, reward, discount, legal) in zip(*state["model"].values(), strict=True):
            x, next_x = map(point, codes.tolist() if codes.ndim == 1 else codes)
            self._remember(Transition(x, action, reward, discount, next_x, next_legal=legal))

    def _remember(self, step: Any) -> None:
        code = step.x.code
        outcomes = self._places.setdefault(code if isinstance(code, int) else code.tobytes(), [])
        if not outcomes:
            self.model.append(outcomes)
        outcomes[:] = [*(each for each in outcomes if each.action != step.action), step]
