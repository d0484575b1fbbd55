import json
import socket
from pathlib import Path

import mlflow
import numpy as np
import pytest
import torch
import yaml
from mlflow.exceptions import MlflowException

from lit_drl import DQN, PPO, Evaluation, UsageError, evaluate, load_policy, register, train
from lit_drl.runs.checkpoints import read_checkpoint
from tests.toys import Masked, Torso
from tests.training import fit, small, small_data


def checkpoint(name, weights, env="CartPole-v1"):
    """A linear policy that pushes right when `weights` times the observation is above 0."""
    model = DQN(hidden=[], execution="eager")
    trainer = fit(model, env, 8)
    with torch.no_grad():
        model.actor.q_network.action_stream[1].weight.zero_()[1, : len(weights)] = torch.tensor(weights)
    trainer.save_checkpoint(name)
    return name


def files_of(client, uri):
    return Path(client.get_model_version_download_uri(*uri.split("/")[1:]).removeprefix("file://"))


def test_a_registered_model_is_whole_and_acts_as_the_policy(mlflow_client):
    Path("uv.lock").touch()
    Path("pyproject.toml").write_text("[project]\nname = 'private'")
    model = small(PPO, core="lstm", torso=Torso(), execution="eager")
    run = train(model, small_data(model, Masked, 64), evaluation=Evaluation(0), enable_progress_bar=False)
    done = register(run, "masked", episodes=3, trust=True, torso=Torso())

    version, files = mlflow_client.get_model_version("masked", 1), files_of(mlflow_client, done.uri)
    assert version.run_id == json.loads((run / "run.json").read_text())["mlflow_run_id"]
    assert float(version.tags["mean_return"]) == done.mean_return == 4
    assert not [path for path in files.rglob("*") if path.suffix in (".pkl", ".toml", ".lock")]
    requirements = dict(line.split("==") for line in (files / "requirements.txt").read_text().split())
    assert requirements == {
        "mlflow": mlflow.__version__,
        "numpy": np.__version__,
        "torch": torch.__version__.split("+")[0],
    }
    assert yaml.safe_load((files / "MLmodel").read_text())["metadata"]["format_version"] == 1
    assert set(read_checkpoint(done.uri)) == {"state_dict", "lit_drl"}

    served, policy = mlflow.pyfunc.load_model(str(files)), model.policy()
    assert list(served.predict(served.input_example)) == ["action", "next_memory"]
    rng, memory = np.random.default_rng(0), np.zeros((30, model.memory_size), np.float32)
    for _ in range(3):
        seen, masks = rng.random((30, 1), np.float32), np.arange(3) != rng.integers(3, size=(30, 1))
        inputs = {"observation": seen, "action_mask": masks, "memory": memory}
        action, memory = served.predict(inputs).values()
        assert action.tolist() == policy.act_batch(seen, masks).tolist()
    np.testing.assert_allclose(memory, policy._memory, atol=1e-5)
    for wrong, message in [
        ({"memory": memory * np.nan}, "memory holds NaN"),
        ({"action_mask": masks & False}, "must allow an action"),
        ({"memory": memory[:2]}, "same number of rows"),
    ]:
        with pytest.raises(MlflowException, match=message):
            served.predict(inputs | wrong)


def test_the_alias_moves_only_to_a_better_model(mlflow_client, cli):
    def offer(source, flags=""):
        status, out, _ = cli(f"register {source} --name pole --alias champion --json --episodes 2 {flags}")
        assert status == 0
        return json.loads(out), int(mlflow_client.get_model_version_by_alias("pole", "champion").version)

    fair, good = checkpoint("fair.ckpt", [0, 0, 1, 0]), checkpoint("good.ckpt", [0, 0, 1, 1])
    assert offer(fair, "--if-better")[1] == 1
    done, champion = offer(good, "--if-better --seed 7")
    assert (champion, done["holder_uri"], done["has_alias"]) == (2, "models:/pole/1", True)
    assert done["holder_return"] == evaluate(fair, 2, seed=7).mean_return != evaluate(fair, 2).mean_return
    assert offer(fair, "--if-better")[1] == 2
    tie, champion = offer("models:/pole@champion", "--if-better")
    assert (champion, tie["uri"], tie["mean_return"]) == (2, "models:/pole/4", tie["holder_return"])
    with pytest.raises(UsageError, match="holder, models:/pole/2, cannot play the same episodes"):
        register(checkpoint("car.ckpt", [1], "MountainCar-v0"), "pole", alias="champion", if_better=True, episodes=1)
    assert offer(fair)[1] == 5


def test_a_uri_is_a_source_that_runs_none_of_the_models_code(mlflow_client, cli):
    path = checkpoint("last.ckpt", [0, 0, 1, 0])
    files = files_of(mlflow_client, register(path, "pole", alias="champion", episodes=1).uri)
    assert mlflow.pyfunc.load_model(str(files)).predict(np.float32([[0, 0, 1, 0]]))["action"].tolist() == [1]
    (files / "served_model.py").write_text("open('ran', 'w')")
    (files / "artifacts/policy.pt2").unlink()
    run_id = mlflow_client.create_run(mlflow_client.create_experiment("e", str(Path("e").resolve()))).info.run_id
    assert "has no checkpoints/last.ckpt" in cli(f"evaluate runs:/{run_id}")[2]
    mlflow_client.log_artifact(run_id, path, "checkpoints")

    for uri in ("models:/pole@champion", "models:/pole/1", f"runs:/{run_id}", f"runs:/{run_id}/checkpoints/last.ckpt"):
        assert evaluate(uri, 2) == evaluate(path, 2)
    assert not Path("ran").exists()
    for uri in ("models:/pole@other", "models:/pole/2", "models:/other/1", "runs:/0123"):
        with pytest.raises(UsageError, match=f"Cannot find {uri} .*not found"):
            load_policy(uri)
    (files / "artifacts/policy.ckpt").write_text("broken")
    with pytest.raises(UsageError, match="'models:/pole/1' is damaged"):
        load_policy("models:/pole/1")


@pytest.mark.parametrize("command", ["evaluate models:/a@b", "register a.ckpt --name a", "compare CartPole-v1"])
def test_errors_hold_no_credentials(command, cli, monkeypatch, caplog):
    checkpoint("a.ckpt", [1])
    with socket.socket() as closed:  # bound, so that the port is ours, and not listening
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://me:hunter2@127.0.0.1:{closed.getsockname()[1]}")
        status, out, err = cli(command)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert "http://127.0.0.1" in err
    assert "hunter2" not in err + caplog.text


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("evaluate models:/pole@champion", "no MLflow store at"),
        ("compare CartPole-v1", "no MLflow store at"),
        ("evaluate models:/pole", "Write models:/NAME@ALIAS"),
        ("export nowhere --onnx a.onnx", "no run folder or checkpoint"),
        ("export nowhere --onnx last.ckpt", "ends in .onnx"),
        ("register nowhere --name a", "no run folder or checkpoint"),
        ("register nowhere", "required: --name"),
        ("register nowhere --name a/b", "cannot stand in a models:/ URI"),
        ("register nowhere --name a --alias Latest", "does not take the alias"),
        ("register nowhere --name a --if-better", "--alias champion"),
    ],
)
def test_bad_input_gets_one_line_and_makes_no_store(command, message, cli):
    status, out, err = cli(command)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert message in err
    assert list(Path().iterdir()) == []
