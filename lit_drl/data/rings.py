"""Rings: the latest values of each env. Steps are numbered from the start of the run."""

from typing import Any

import numpy as np
import torch


class Ring:
    """Step t lives in row t modulo the number of rows."""

    def __init__(self, rows: int, envs: int, shape: tuple[int, ...], dtype: Any) -> None:
        self.rows, self.envs = rows, envs
        self.values = self._allocate((rows, envs, *shape), dtype)
        self._flat = self.values.reshape(rows * envs, *shape)

    def write(self, stop: int, values: np.ndarray) -> None:
        """Stores [steps, envs, ...] as the steps just before `stop`."""
        values = values[-self.rows :]
        self.values[self.native(np.arange(stop - len(values), stop) % self.rows)] = self.native(values)

    def take(self, steps: np.ndarray, envs: np.ndarray) -> Any:
        return self._flat.take(steps % self.rows * self.envs + envs, axis=0)  # NumPy's fastest route

    def span(self, start: int, stop: int, written: int) -> np.ndarray:
        """Those of the steps from `start` to `stop` that it still holds; a view, unless they wrap around."""
        start = min(max(start, written - self.rows), stop)
        first, last = start % self.rows, start % self.rows + stop - start
        head = self._on_host(self.values[first:last])
        return head if last <= self.rows else np.concatenate([head, self._on_host(self.values[: last - self.rows])])

    def native(self, array: np.ndarray) -> Any:
        """`array` in the form that `take` returns."""
        return array

    def _allocate(self, shape: tuple[int, ...], dtype: Any) -> Any:
        return np.zeros(shape, dtype)  # the system supplies its pages as they are written

    def _on_host(self, values: Any) -> np.ndarray:
        return values


class DeviceRing(Ring):
    """Lives in an accelerator's memory, and gives tensors."""

    def __init__(self, rows: int, envs: int, shape: tuple[int, ...], dtype: Any, device: torch.device) -> None:
        self.device = device
        super().__init__(rows, envs, shape, dtype)

    def take(self, steps: np.ndarray, envs: np.ndarray) -> torch.Tensor:
        index = steps % self.rows * self.envs + envs
        return self._flat.index_select(0, self.native(index.ravel())).unflatten(0, index.shape)

    def native(self, array: np.ndarray) -> torch.Tensor:
        return torch.as_tensor(array, device=self.device)

    def _allocate(self, shape: tuple[int, ...], dtype: Any) -> torch.Tensor:
        return self.native(np.zeros(0, dtype)).new_zeros(shape)

    def _on_host(self, values: torch.Tensor) -> np.ndarray:
        return values.cpu().numpy()
