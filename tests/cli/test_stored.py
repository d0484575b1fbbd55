"""`resume`, `--ckpt_path` and `--init_from`, whose settings come from a stored run."""

from pathlib import Path

import pytest
import torch

from lit_drl import PseudoCount
from lit_drl.cli.configs import read_config
from lit_drl.config_text import dump_yaml
from lit_drl.runs.checkpoints import read_checkpoint

QUICK = "--trainer.logger false --evaluation.episodes 1"
FIT = f"fit --model DQN --model.hidden [8] --model.epsilon 0.5 --data.env CartPole-v1 --data.total_frames 128 {QUICK}"


class Mine(PseudoCount):
    pass


def frames(source):
    return read_checkpoint(source)["lit_drl"]["counters"]["frames"]


def test_resume_takes_more_frames_and_refuses_other_settings(cli):
    assert cli(f"{FIT} --run_dir run")[0] == 0
    for again in (f"{FIT} --run_dir run", "resume run"):
        status, _, err = cli(again)
        assert (status, "has finished, at frame 128" in err) == (0, True)
    assert cli("resume run --data.total_frames 2.56e2 --evaluation.episodes 2")[0] == 0
    config = read_config("run/config.yaml")
    assert (frames("run"), config["data"]["total_frames"], config["evaluation"]["episodes"]) == (256, 256, 2)
    assert config["ckpt_path"] is None
    for command, message in {
        "resume run --model.epsilon '{start: 1, end: 0}'": "model.epsilon = 0.5, and cannot go on with {'start': 1",
        "resume run --seed_everything 3": "seed_everything = 0",
        "resume run --trainer.devices 2 --data.total_frames 999": "--init_from",
        "resume run --run_dir other": "does not take --run_dir",
        f"{FIT} --run_dir run": "data.total_frames = 256",
    }.items():
        status, _, err = cli(command)
        assert (status, message in err, err.count("\n")) == (2, True, 1), err
    assert read_config("run/config.yaml") == config


@pytest.mark.parametrize(("rate", "remedy"), [("", ""), ("--model.learning_rate '{start: 1e-3, end: 0}'", "0.0001")])
def test_a_run_that_is_made_longer_learns_or_asks_for_a_learning_rate(rate, remedy, cli):
    sizes = "--data.total_frames 64 --data.num_envs 1 --data.rollout_steps 32 --model.execution eager"
    assert cli(f"fit --model PPO --data.env CartPole-v1 {sizes} {rate} --run_dir run {QUICK}")[0] == 0
    name, longer = "actor.network.policy_head.logits.weight", "resume run --data.total_frames 96"
    before = read_checkpoint("run")["state_dict"][name]
    if remedy:
        assert f"--model.learning_rate {remedy}" in cli(longer)[2]
        longer += f" --model.learning_rate {remedy}"
    assert cli(longer)[0] == 0
    assert not read_checkpoint("run")["state_dict"][name].equal(before)


def test_init_from_chooses_anew_the_defaults_that_follow_a_part(cli):
    assert (
        cli(f"{FIT} --model.epsilon null --model.priorities rank --model.bonus tests.cli.test_stored.Mine --run_dir a")[
            0
        ]
        == 0
    )
    assert cli("evaluate a --episodes 1")[0] == cli("resume a --data.total_frames 192 --trust")[0] == 0
    assert cli(f"fit --init_from a --trust --model.noisy true --model.priorities null --run_dir b {QUICK}")[0] == 0
    assert read_config("b/config.yaml")["model"]["init_args"]["epsilon"] == 0


def test_ckpt_path_brings_its_own_settings_and_equals_resume(cli):
    assert cli(f"{FIT} --run_dir a")[0] == 0
    assert cli(f"fit --ckpt_path a/checkpoints/last.ckpt --data.total_frames 256 --run_dir b {QUICK}")[0] == 0
    assert cli("resume a --data.total_frames 256")[0] == 0
    torch.testing.assert_close(*(read_checkpoint(run)["state_dict"] for run in "ab"), rtol=0, atol=0)
    assert "model.gamma" in cli(f"{FIT} --ckpt_path a --data.total_frames 999 --model.gamma 0.5 --run_dir c")[2]
    assert not Path("c").exists()


def test_init_from_brings_its_settings_to_another_env_and_outlives_its_source(cli):
    assert cli(f"{FIT} --run_dir a --data.env_kwargs '{{sutton_barto_reward: true}}'")[0] == 0
    tune = f"fit --init_from a --data.env MountainCar-v0 --model.hidden [8,8] --run_dir b {QUICK}"
    assert "No layer of a fits" in cli(tune)[2]
    tune = f"fit --init_from a --data.env lit_drl/CartPoleNoVelocity-v0 --run_dir b {QUICK}"
    status, _, err = cli(tune)
    assert (status, "dense layers 1 of 2, output layers 1 of 1" in err) == (0, True), err
    config = read_config("b/config.yaml")
    assert (config["model"]["init_args"]["epsilon"], config["data"]["env_kwargs"]) == (0.5, {})
    Path("a").rename("gone")
    assert cli(tune)[0] == cli("resume b --data.total_frames 256")[0] == 0
    assert (frames("b"), read_config("b/config.yaml")["init_from"]) == (256, "a")


@pytest.mark.parametrize(
    ("section", "key", "value"),
    [
        ("data", "env", "marker:CartPole-v1"),
        ("data", "wrappers", [{"marker.Thing": {}}]),
        ("data", "env", {"class_path": "marker.Thing"}),
        ("", "trust", True),
        ("data", "wrappers+", ["marker.Thing"]),
        ("model", "class_path", "marker.Thing"),
        ("model", "init_args.torso", "marker.Thing"),
        ("init_args", "torso", {"class_path": "marker.Thing"}),
        ("init_args", "torso", '{class_path: "marker\\x2eThing"}'),
        ("init_args", "optimizer", "marker.Thing"),
        ("init_args", "optimizer_kwargs", {"eps": {"class_path": "marker.Thing"}}),
        ("trainer", "callbacks", [{"class_path": "marker.Thing"}]),
        ("trainer", "strategy", "marker.Thing"),
    ],
)
def test_resume_imports_nothing_that_a_stored_config_names_unasked(section, key, value, cli):
    assert cli(f"{FIT} --run_dir run --model.execution eager")[0] == 0
    Path("marker.py").write_text("open('imported', 'w')")
    config = read_config("run/config.yaml")
    (config | {"": config, "init_args": config["model"]["init_args"]})[section][key] = value
    Path("run/config.yaml").write_text(dump_yaml(config))
    assert "--trust" in cli("resume run")[2]
    assert not Path("imported").exists()


def test_a_users_env_and_torso_resume_with_trust(cli):
    assert cli(f"{FIT} --data.env tests.toys.Walk --model.torso tests.toys.Torso --run_dir run")[0] == 0
    assert "--trust" in cli("resume run --data.total_frames 256")[2]
    assert cli("resume run --data.total_frames 256 --trust")[0] == 0
    tune = "fit --model PPO --data.env tests.toys.Walk --data.total_frames 8 --init_from run --trust --run_dir b"
    assert cli(f"{tune} {QUICK}")[0] == cli("evaluate b --trust --episodes 1")[0] == 0
