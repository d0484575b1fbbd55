"""Writing files so that a crash cannot damage one, and putting state in a form that loads without pickle."""

import os
import zipfile
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

import numpy as np
import torch

from lit_drl.errors import TrainingError

ARRAY, SCALAR = "<array>", "<scalar>"


@contextmanager
def atomic_write(path: Path) -> Iterator[IO[bytes]]:
    """A file that replaces `path` once it is whole and on disk."""
    partial = path.with_name(f"{path.name}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except (OSError, RuntimeError) as error:  # torch reports a full disk as a RuntimeError
        raise TrainingError(
            f"Cannot write {path}: {error.__context__ or error}. Check the disk's free space."
        ) from error
    finally:
        with suppress(OSError):
            partial.unlink()


def read_tensors(path: Path) -> Any:
    """What `torch.save` wrote, without running any code in it."""
    with zipfile.ZipFile(path) as archive:
        if archive.testzip():  # torch.load checks no CRC, and would load flipped bits
            raise zipfile.BadZipFile
    return torch.load(path, map_location="cpu", weights_only=True)


def packed(state: Any) -> Any:
    """`state` with its NumPy values as tensors, which `weights_only` loading accepts. It may share their memory."""
    if isinstance(state, np.ndarray | np.generic) and state.dtype.kind not in "OV":
        raw = np.require(np.asarray(state), requirements=["C", "W"]).reshape(-1).view(np.uint8)
        kind = ARRAY if isinstance(state, np.ndarray) else SCALAR
        return {kind: (state.dtype.str, state.shape, torch.from_numpy(raw))}
    if isinstance(state, torch.Tensor):
        return state.detach().cpu()
    if isinstance(state, dict):
        return {_key(key): packed(value) for key, value in state.items()}
    if type(state) in (list, tuple, deque):
        return (tuple if type(state) is tuple else list)(map(packed, state))
    if state is None or type(state) in (bool, int, float, str, bytes):
        return state
    raise TypeError(f"a {type(state).__name__} is not plain data, an array or a tensor")


def unpacked(state: Any) -> Any:
    if isinstance(state, dict):
        if ARRAY in state or SCALAR in state:
            ((dtype, shape, raw),) = state.values()
            array = raw.numpy().view(dtype).reshape(shape)
            return array if ARRAY in state else array[()]
        return {key: unpacked(value) for key, value in state.items()}
    return type(state)(map(unpacked, state)) if type(state) in (list, tuple) else state


def _key(key: Any) -> Any:
    if type(key) is tuple:
        return tuple(map(_key, key))
    return packed(key.item() if isinstance(key, np.generic) else key)
