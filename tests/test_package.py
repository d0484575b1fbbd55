"""The product as a user meets it: installed from a wheel, and through the examples."""

import json
import os
import runpy
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def test_the_wheel_solves_cartpole_outside_the_checkout_without_a_warning(tmp_path):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True)
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall("site")

    def python(*arguments):
        environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
        return subprocess.run([sys.executable, *arguments], env=environment, capture_output=True, text=True, check=True)

    where = python("-c", "from lit_drl.cli.configs import BUNDLED; print(BUNDLED)").stdout
    assert Path(where.strip()) == tmp_path / "site/lit_drl/configs"
    fit = python("-m", "lit_drl.cli", "fit", "--config", "dqn/cartpole", "--run_dir", "run")
    other_lines = [line for line in (fit.stdout + fit.stderr).splitlines() if "frames/s" not in line]
    assert [line.split()[0] for line in other_lines] == ["Training", "Best", "The"]
    scores = json.loads(python("-m", "lit_drl.cli", "evaluate", "run", "--json").stdout)
    assert scores["mean_return"] > 200  # a random policy gets 22


@pytest.mark.parametrize(("name", "least"), [("own_env", 0.8), ("own_network", 150), ("imitate", -150)])
def test_examples_learn(name, least):
    assert runpy.run_path(ROOT / "examples" / f"{name}.py")["main"]() > least
