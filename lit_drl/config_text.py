"""The YAML of config files."""

import re
from pathlib import Path
from typing import Any

import yaml

from lit_drl.errors import UsageError

SCIENTIFIC = re.compile(r"[-+]?(\d[\d_]*\.?\d*|\.\d+)[eE][-+]?\d+$")


class Loader(yaml.SafeLoader):
    """YAML that reads 3e-4 as a float and 1e6 as an int, and refuses a key given twice."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.value in seen:
                raise yaml.MarkedYAMLError(problem=f"'{key.value}' is set twice", problem_mark=key.start_mark)
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


def _scientific(loader: Loader, node: Any) -> float:
    number = float(node.value.replace("_", ""))
    return int(number) if number.is_integer() and abs(number) < 2**53 else number


Loader.add_constructor("!scientific", _scientific)
Loader.yaml_implicit_resolvers = {
    first: [("!scientific", SCIENTIFIC), *resolvers]
    for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
}


def parse_yaml(text: str | bytes) -> Any:
    return yaml.load(text, Loader)


def read_settings(path: Path) -> dict[str, Any]:
    try:
        settings = parse_yaml(path.read_bytes())
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else "?"
        raise UsageError(f"Cannot read {path}, line {line}: {error.problem}. Mend the YAML there.") from error
    except yaml.YAMLError as error:
        raise UsageError(f"{path} is not text in UTF-8 or UTF-16. Save it as UTF-8.") from error
    if not isinstance(settings, dict | None):
        raise UsageError(f"{path} must hold settings by name, such as `model:` and `data:`.")
    return settings or {}


class Dumper(yaml.SafeDumper):
    """Quotes text that `Loader` would read as a number."""


Dumper.add_implicit_resolver("!scientific", SCIENTIFIC, list("+-.0123456789"))


def dump_yaml(settings: Any, **style: Any) -> str:
    return yaml.dump(settings, Dumper=Dumper, sort_keys=False, allow_unicode=True, **style)
