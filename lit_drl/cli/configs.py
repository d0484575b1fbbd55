"""Finding and reading config files. Nothing here imports torch."""

from pathlib import Path
from typing import Any

from lit_drl.config_text import read_settings
from lit_drl.errors import UsageError, suggestion

_PACKAGE = Path(__file__).parents[1]
# The wheel holds the configs inside the package; a checkout has them beside it.
BUNDLED = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"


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
    return read_settings(path)
