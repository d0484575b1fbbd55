"""The YAML of config files."""

import re
from typing import Any

import yaml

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


class Dumper(yaml.SafeDumper):
    """Quotes text that `Loader` would read as a number."""


Dumper.add_implicit_resolver("!scientific", SCIENTIFIC, list("+-.0123456789"))


def dump_yaml(settings: Any, **style: Any) -> str:
    return yaml.dump(settings, Dumper=Dumper, sort_keys=False, allow_unicode=True, **style)
