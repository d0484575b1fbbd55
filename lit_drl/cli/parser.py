"""jsonargparse, taught our YAML and to give one short message per mistake."""

import json
import re
from typing import Any, NoReturn

from jsonargparse import set_dumper, set_loader
from lightning.pytorch.cli import LightningArgumentParser
from yaml import YAMLError, safe_dump

from lit_drl.algorithms.catalogue import library_algorithms
from lit_drl.cli.configs import parse_yaml, read_config
from lit_drl.errors import UsageError, suggestion
from lit_drl.recipes import settings_names

set_loader("lit_drl", parse_yaml, exceptions=(YAMLError,))
set_dumper("lit_drl", lambda settings: safe_dump(settings, sort_keys=False))


class FitParser(LightningArgumentParser):
    def error(self, message: str, ex: Exception | None = None) -> NoReturn:
        raise UsageError(self._explain(message)) from ex

    def _explain(self, message: str) -> str:
        return message


def with_configs_read(arguments: list[str]) -> list[str]:
    """`arguments`, with each config's name replaced by its settings, which jsonargparse takes as JSON."""
    result: list[str] = []
    for argument in arguments:
        if argument.startswith("--config="):
            result.append("--config")
            argument = argument.removeprefix("--config=")
        names_config = result[-1:] in (["--config"], ["-c"])
        result.append(json.dumps(read_config(argument), default=str) if names_config else argument)
    return result
