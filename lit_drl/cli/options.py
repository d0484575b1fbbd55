"""What the commands other than `fit` share. Nothing here imports torch."""

import argparse
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from typing import Any, NoReturn

from lit_drl.errors import UsageError


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message[0].upper()}{message[1:]}. See `{self.prog} --help`.")


def number(text: str) -> float:
    value = float(text)
    return int(value) if value.is_integer() else value


def add_source(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("source", metavar="SOURCE", help="a run folder, a checkpoint, models:/NAME@ALIAS, models:/NAME/3 or runs:/ID")
    add("--trust", action="store_true", help="let the source import the torso, env and wrappers that it names")


def add_episodes(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--episodes", type=number, default=10, metavar="N", help="how many to play (default: 10)")
    add("--env", metavar="ID", help="an env to use in place of the one it was trained on")
    add("--seed", type=number, default=0, metavar="N", help="episode i is seeded with N + i (default: 0)")


def call(function: Callable[..., Any], options: argparse.Namespace) -> Any:
    """Calls the Python function of a command that takes a SOURCE, with the options of the same names."""
    import torch

    torch.set_num_threads(1)  # acting is too little work to share, and may run beside a training
    with redirect_stdout(sys.stderr):  # envs print
        return function(**{name: value for name, value in vars(options).items() if name not in ("command", "json")})
