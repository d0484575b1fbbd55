"""Finds the library's algorithms, so that nothing has to list them."""

import importlib
import pkgutil

import lit_drl.algorithms


def library_algorithms() -> list[type]:
    found = []
    for module_info in pkgutil.iter_modules(lit_drl.algorithms.__path__, "lit_drl.algorithms."):
        module = importlib.import_module(module_info.name)
        defined = (value for value in vars(module).values() if getattr(value, "__module__", "") == module.__name__)
        found += [cls for cls in defined if isinstance(cls, type) and "action_spaces" in vars(cls)]
    return sorted(found, key=lambda cls: cls.__name__)
