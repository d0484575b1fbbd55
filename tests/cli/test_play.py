"""A board game's run through the commands that take a source."""

import io
import json

import mlflow
import numpy as np
import onnxruntime
import pytest

from lit_drl import load_policy
from tests.games import random_game, searcher, tiny
from tests.training import fit

DQN = "../runs/format-1/DQN.ckpt"


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    folder = tmp_path_factory.mktemp("games")
    for name, game in {"noughts": "tic_tac_toe", "go": "go(board_size=3)"}.items():
        fit(tiny(learning_rate=0.02), game, 96).save_checkpoint(folder / f"{name}.ckpt")
    return folder / "noughts.ckpt", folder / "go.ckpt"


def test_a_game_trains_without_a_config_resumes_and_logs_its_elo(cli, mlflow_client):
    flags = "--data.num_envs 4 --model.simulations 2 --model.play_simulations 2 --model.promotion_games 2"
    flags += " --model.execution eager --data.batch_size 8 --evaluation.episodes 2 --evaluation.opponent mcts-3"
    env = "'connect_four(rows=4,columns=4)' --evaluation.every 1000 --model.promotion_period 1000"
    assert cli(f"fit --model AlphaZero --data.env {env} --data.total_frames 64 --run_dir run {flags}")[0] == 0
    assert cli("resume run --data.total_frames 72")[0] == 0
    (run,) = mlflow_client.search_runs([each.experiment_id for each in mlflow_client.search_experiments()])
    assert {"elo", "eval/elo", "promotion/score", "train/policy_loss"} <= set(run.data.metrics)
    assert load_policy("run").frames == 72


def test_evaluate_reports_a_match(cli, sources):
    scores = json.loads(cli(f"evaluate {sources[0]} --opponent random --simulations 100 --episodes 30 --json")[1])
    assert scores["wins"] + scores["draws"] + scores["losses"] == len(scores["returns"]) == 30
    assert scores["score"] > 0.75
    assert scores["elo"] > 150
    assert "a score of 50.0%, or +0 Elo" in cli(f"evaluate {sources[0]} --opponent {sources[0]}")[1]


def test_a_person_is_asked_again_after_an_illegal_move(cli, sources, monkeypatch):
    cells = [f"{row}, {column}" for row in range(3) for column in range(3)]
    monkeypatch.setattr("sys.stdin", io.StringIO("\n".join(["banana", "0,0", *cells])))
    status, out, _ = cli(f"play {sources[0]} --simulations 300")
    assert status == 0
    assert "'banana' is not a legal move" in out
    assert "'0,0' is not a legal move" in out  # the second time
    assert out.endswith("You lose.\n")


def test_a_person_may_move_second_and_leave(cli, sources, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.StringIO("PASS\n"))
    status, out, _ = cli(f"play {sources[1]} --second")
    assert status == 0
    assert out.splitlines()[1].startswith("The policy plays")
    assert "not a legal move" not in out


@pytest.mark.parametrize("flag", ["", "--second"])
def test_who_starts_does_not_follow_open_spiels_numbers(flag, cli, monkeypatch):
    monkeypatch.setattr("lit_drl.runs.sources.load_player", lambda *_: searcher("chess", 0))  # White is player 1
    monkeypatch.setattr("sys.stdin", io.StringIO())
    assert ("The policy plays" in cli(f"play chess {flag}")[1]) == bool(flag)


def test_bytes_that_are_no_text_are_only_a_bad_command(cli, sources, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(b"\xff\nname # caf\xe9\n"), "utf-8"))
    assert cli(f"play {sources[1]} --gtp")[:2] == (0, "? unknown command\n\n= lit-drl\n\n")


def test_gtp_has_standard_output_to_itself(cli, sources, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.StringIO("komi 0.5\nplay b b2\nfinal_score\n"))
    status, out, err = cli(f"play {sources[1]} --gtp")
    assert (status, out) == (0, "= \n\n= \n\n= B+8.5\n\n")
    assert "komi 7.5" in err


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("play {0} --gtp", "GTP is for Go"),
        ("play {0} --simulations -1", "simulations must be"),
        ("evaluate {0} --simulations 1e16", "do not fit in memory"),
        ("play {2}", "plays no board game"),
        ("evaluate {0} --opponent mcts", "no opponent 'mcts'. Give"),
        ("evaluate {0} --opponent {1}", "cannot play tic_tac_toe"),
        ("evaluate {0} --env connect_four", "cannot play connect_four"),
        ("evaluate {0} --video a.gif", "no pictures"),
        ("evaluate {2} --env CartPole-v1 --opponent random", "opponent is for board games"),
        ("fit --config dqn/cartpole --evaluation.opponent random", "is for board games"),
    ],
)
def test_bad_input_is_explained(command, message, cli, sources, request):
    status, out, err = cli(command.format(*sources, request.path.parent / DQN))
    assert (status, out) == (2, "")
    assert message in err


def test_the_registry_and_onnx_hold_the_network_without_search(cli, sources, mlflow_client):
    assert cli(f"register {sources[1]} --name go --alias best --episodes 2")[0] == 0
    assert cli("export models:/go@best --onnx go.onnx")[0] == 0
    policy = load_policy("models:/go@best")
    policy.simulations = 0
    states = [state for seed in range(4) for state in random_game(policy.game, seed)[:-1]]
    read, moves = policy.game.read(states), policy.act_batch(states)
    inputs = {"observation": read.planes, "action_mask": read.legal}
    served = mlflow.pyfunc.load_model(mlflow_client.get_model_version_download_uri("go", "1"))
    np.testing.assert_array_equal(served.predict(inputs)["action"], moves)
    np.testing.assert_array_equal(onnxruntime.InferenceSession("go.onnx").run(None, inputs)[0], moves)
    assert len(set(moves)) > 2
