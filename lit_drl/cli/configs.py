"""Finding and reading config files. Nothing here imports torch."""

import re
from pathlib import Path
from typing import Any

import yaml

from lit_drl.errors import UsageError, suggestion

_PACKAGE = Path(__file__).parents[1]
# The wheel holds the configs inside the package; a checkout has them beside it.
BUNDLED = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"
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


def bundled_names() -> list[str]:
    return sorted(path.relative_to(BUNDLED).with_suffix("").as_posix() for path in BUNDLED.glob("*/*.yaml"))


def summary(name: str) -> str:
    """A bundled config's opening comment line."""
    return (BUNDLED / f"{name}.yaml").read_text("utf-8").partition("\n")[0].removeprefix("# ")


def read_config(name: str) -> dict[str, Any]:
    """The settings in a YAML file, or in the bundled config of that name."""
    path = Path(name).expanduser()
    if not path.is_file():
        bundled = name.replace("\\", "/").removesuffix(".yaml")
        if bundled not in bundled_names():
            nearby = [*bundled_names(), *map(str, path.parent.glob("*.y*ml"))]
            raise UsageError(
                f"There is no config file or bundled config '{name}'.{suggestion(name, nearby)} "
                "`lit-drl list` shows the bundled ones."
            )
        path = BUNDLED / f"{bundled}.yaml"
    try:
        settings = parse_yaml(path.read_bytes())
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else "?"
        raise UsageError(f"Cannot read {name}, line {line}: {error.problem}. Mend the YAML there.") from error
    except yaml.YAMLError as error:
        raise UsageError(f"{name} is not text in UTF-8 or UTF-16. Save it as UTF-8.") from error
    if not isinstance(settings, dict | None):
        raise UsageError(f"{name} must hold settings by name, such as `model:` and `data:`.")
    return settings or {}
