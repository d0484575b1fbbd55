"""Finds the library's algorithms, so that nothing has to list them."""

import importlib
import inspect
import pkgutil
from typing import Any

import lit_drl.algorithms


def library_algorithms() -> list[Any]:
    found = []
    for module_info in pkgutil.walk_packages(lit_drl.algorithms.__path__, "lit_drl.algorithms."):
        module = importlib.import_module(module_info.name)
        defined = (value for value in vars(module).values() if getattr(value, "__module__", "") == module.__name__)
        found += [cls for cls in defined if hasattr(cls, "action_spaces") and not inspect.isabstract(cls)]
    return sorted(found, key=lambda cls: cls.__name__)
