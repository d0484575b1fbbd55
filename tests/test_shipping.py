"""From training to serving, with a real tracking server and a real model server."""

import json
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from mlflow import MlflowClient

from lit_drl import evaluate, load_policy
from lit_drl.cli.main import main

ROOT = Path(__file__).parents[1]
TRACKING = "mlflow server --backend-store-uri sqlite:///server.db --host 127.0.0.1 --port {port} --workers 1"
OBSERVATIONS = np.random.default_rng(0).normal(0, 0.2, (64, 4)).astype(np.float32)


def blocks(language):
    page = (ROOT / "docs/shipping.md").read_text()
    return re.findall(rf"```{language}\n(.*?)```", page, re.DOTALL)


def test_the_example_and_the_page_go_from_training_to_serving(mlflow_client, monkeypatch, capfd, tmp_path):
    example = runpy.run_path(ROOT / "examples/train_to_serving.py")["main"].__globals__
    server, run = example["server"], example["run"]
    training, serving = (
        [shlex.split(line) for line in text.replace("\\\n", "").splitlines()] for text in blocks("sh")[:2]
    )
    assert training == [shlex.split(command) for command in example["COMMANDS"]]
    assert serving[0] == shlex.split(example["SERVE"].format(uri="models:/pole@champion", port=5001))

    def run_here_if_possible(command):
        if "--trainer.devices" in command:
            run(command)
        else:
            assert main(shlex.split(command)[1:]) == 0

    @contextmanager
    def serve_without_our_code(command, **fields):
        Path("hidden").mkdir()
        for package in ("lit_drl", "examples"):
            Path("hidden", f"{package}.py").write_text("raise ImportError")
        shutil.rmtree("examples")
        monkeypatch.setenv("PYTHONPATH", str(tmp_path / "hidden"))
        with server(command, **fields) as address:
            answers["http"] = example["over_http"](address, OBSERVATIONS)
            curl = [word.replace("http://127.0.0.1:5001", address) for word in serving[1]]
            answers["curl"] = json.loads(subprocess.check_output(curl))["predictions"]["action"]
            yield address

    answers = {}
    example.update(run=run_here_if_possible, server=serve_without_our_code)
    shutil.copytree(ROOT / "examples", "examples")
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.setenv("MLFLOW_SERVER_ENABLE_JOB_EXECUTION", "false")  # it would start many processes
    Path("mlflow.db").rename("server.db")
    with server(TRACKING) as address:
        monkeypatch.setenv("MLFLOW_TRACKING_URI", address.replace("://", "://me:hunter2@"))
        served, exported = example["main"]()
        client = MlflowClient(address)
        champion = client.get_model_version_by_alias("pole", "champion")
        assert (champion.version, champion.run_id) == (
            "2",
            json.loads(Path("runs/tuned/run.json").read_text())["mlflow_run_id"],
        )
        assert (
            client.get_run(champion.run_id).data.tags["mlflow.parentRunId"]
            == client.get_model_version("pole", "1").run_id
        )
        assert evaluate(f"runs:/{champion.run_id}", trust=True).mean_return == float(champion.tags["mean_return"])

    policy = load_policy("runs/tuned", trust=True)
    expected = policy.act_batch(OBSERVATIONS).tolist()
    assert expected != load_policy("runs/pole", trust=True).act_batch(OBSERVATIONS).tolist()
    assert served == exported == example["play"](policy.act_batch)
    assert answers["http"] == expected
    assert answers["curl"] == policy.act_batch(json.loads(serving[1][-1])["inputs"]["observation"]).tolist()
    more = f"print(session.run(None, {{'observation': np.float32({OBSERVATIONS.tolist()})}})[0].tolist())"
    assert json.loads(subprocess.check_output([sys.executable, "-c", blocks("python")[0] + more])) == expected

    assert "hunter2" not in "".join(capfd.readouterr())
    assert [path for path in Path().rglob("*") if path.is_file() and b"hunter2" in path.read_bytes()] == []
    assert list(Path("mlartifacts").rglob("MLmodel"))
    assert not Path("mlflow.db").exists()
