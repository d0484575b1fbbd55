"""A trained policy, from an env's own observations to actions that it accepts."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium.spaces import Discrete

from lit_drl.contracts import ACTION, ACTION_MASK, MEMORY, Arrays, Behaviour, next_key
from lit_drl.envs.batch import flat_mask
from lit_drl.errors import UsageError
from lit_drl.spaces import Spaces


class Policy:
    """What `load_policy` returns.

    Attributes:
        spaces: The env's spaces, as `spaces.observation` and `spaces.action`.
        frames: How many frames it was trained on.
    """

    def __init__(self, spaces: Spaces, greedy: Behaviour, sample: Behaviour, memory_size: int, frames: int) -> None:
        self.spaces, self.frames = spaces, frames
        self._greedy, self._sample, self._memory_size = greedy, sample, memory_size
        self._memory: np.ndarray | None = None

    def act(self, observation: Any, action_mask: Any = None, stochastic: bool = False) -> Any:
        """The action for one observation. Deterministic unless `stochastic`."""
        inputs = self._inputs(observation, action_mask, False, lambda mask: flat_mask(mask)[None])
        action = self.act_on_arrays(inputs, stochastic)[0]
        return int(action) if isinstance(self.spaces.action, Discrete) else action

    def act_batch(self, observations: Any, action_masks: Any = None, stochastic: bool = False) -> np.ndarray:
        """The actions for a batch of observations, laid out as a Gymnasium vector env gives them."""
        inputs = self._inputs(observations, action_masks, True, lambda masks: np.array(masks, np.bool_))
        return self.act_on_arrays(inputs, stochastic)

    def reset(self, ended: Any = None) -> None:
        """Clears a recurrent policy's memory: all of it, or the rows of a batch where `ended` is true."""
        if ended is None:
            self._memory = None
        elif self._memory is not None:
            self._memory[np.asarray(ended, np.bool_)] = 0

    def act_on_arrays(self, inputs: Arrays, stochastic: bool) -> np.ndarray:
        """The env's actions for inputs that are already laid out as `spaces.layout` says."""
        if self._memory_size:
            count = len(next(iter(inputs.values())))
            if self._memory is None:
                self._memory = np.zeros((count, self._memory_size), np.float32)
            if len(self._memory) != count:
                raise UsageError("The batch size changed within an episode. Call reset() first.")
            inputs = inputs | {MEMORY: self._memory}
        outputs = (self._sample if stochastic else self._greedy)(inputs)
        self._memory = outputs.get(next_key(MEMORY))
        return self.spaces.to_env(outputs[ACTION])

    def _inputs(self, observation: Any, mask: Any, batched: bool, rows: Callable[[Any], np.ndarray]) -> Arrays:
        inputs = self.spaces.read(observation, batched)
        if not all(map(_is_finite, inputs.values())):
            raise UsageError("The observation holds NaN or infinity.")
        if mask is None and self.spaces.mask_in_observation:
            mask = observation.get(ACTION_MASK)
        if mask is None:
            if self.spaces.masked:
                raise UsageError("This policy was trained with action masks. Pass the env's mask too.")
            return inputs
        mask, shape = rows(mask), (len(next(iter(inputs.values()))), sum(self.spaces.choices))
        if mask.shape != shape or not self.spaces.allows_an_action(mask):
            raise UsageError(f"Each observation needs a mask of {shape[1]} entries that allows an action.")
        return inputs | {ACTION_MASK: mask}


def _is_finite(array: np.ndarray) -> bool:
    if array.size <= 64:  # NumPy's two calls would be a sixth of the time of a small policy's action
        return all(map(math.isfinite, array.ravel().tolist()))
    return array.dtype != np.float32 or bool(np.isfinite(array).all())
