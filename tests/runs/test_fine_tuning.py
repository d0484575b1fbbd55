import json
import logging
from functools import partial
from pathlib import Path

import pytest
import torch
from gymnasium.spaces import Discrete
from mlflow import MlflowClient

from lit_drl import DQN, PPO, RND, SAC, UsageError
from tests.lives import live
from tests.toys import OBSERVATIONS, Cue, Torso, Walk
from tests.training import Watch, actions_for, small

IMAGES = OBSERVATIONS["channels-first"]


def same(ours, theirs):
    return all(map(torch.equal, ours.state_dict().values(), theirs.state_dict().values()))


def encoders(model):
    return [module for module in model.modules() if type(module).__name__ == "Encoder"]


@pytest.mark.parametrize("cls", [DQN, PPO, SAC])
def test_a_frozen_torso_passes_to_other_algorithms_and_actions(cls, caplog):
    caplog.set_level(logging.INFO, "lit_drl")
    parent = live(partial(small, DQN), "parent", env=partial(Cue, IMAGES, Discrete(5)), frames=64)
    env = partial(Cue, IMAGES, actions_for(cls))
    child = live(partial(cls, frozen="torso"), "child", env=env, frames=64, init_from="parent")
    assert (child.hidden, child.pretrained) == ([16], False)
    assert all(same(encoder, parent.actor.q_network.encoder) for encoder in encoders(child))
    assert "parent: observation statistics 1 of 1, torso 2 of 2, dense layers 2 of 2, output layers 0 of" in caplog.text


def test_a_frozen_body_keeps_its_batch_statistics_while_the_output_learns():
    make_model = partial(small, DQN, torso=Torso("batch norm"))
    parent = live(make_model, "parent", frames=128).actor.q_network
    child = live(partial(make_model, frozen="body"), "child", frames=128, init_from="parent").actor.q_network
    assert same(child.encoder, parent.encoder)
    assert same(child.action_stream[0], parent.action_stream[0])
    assert not same(child.action_stream[1], parent.action_stream[1])


def test_a_bonus_stays_random():
    parent = live(partial(small, DQN), "parent", frames=16).actor.q_network.action_stream[0][0].weight
    child = live(partial(small, DQN, bonus=RND(width=16)), "child", frames=16, init_from="parent")
    assert child.actor.q_network.action_stream[0][0].weight.equal(parent)
    assert not child.novelty.target[1][0].weight.equal(parent)


def test_what_was_not_loaded_is_not_frozen():
    live(partial(small, DQN, hidden=[16, 8]), "parent", frames=16)
    with pytest.raises(UsageError, match="would be frozen, but not all fit"):
        live(partial(small, DQN, hidden=[16, 4], frozen="body"), "child", init_from="parent")
    with pytest.raises(UsageError, match="trained with activation = relu"):
        live(partial(small, DQN, hidden=[16, 8], activation="tanh", frozen="body"), "child", init_from="parent")
    assert not Path("child").exists()


def test_a_fine_tuned_run_fills_its_replay_with_its_parents_policy_and_names_it_in_mlflow():
    parent = live(partial(small, DQN), "parent", frames=64, logger=None)
    watch = Watch()
    live(partial(small, DQN, epsilon=0), "child", env=Walk, frames=48, init_from="parent", also=watch, logger=None)
    first = watch.batches[0].rollout.reshape(-1)
    assert (parent.policy().act_batch(first["observation"].numpy()) == first["action"].numpy() - 1).all()
    ids = [json.loads(Path(run, "run.json").read_text())["mlflow_run_id"] for run in ("parent", "child")]
    tags = MlflowClient(f"sqlite:///{Path('mlflow.db').resolve()}").get_run(ids[1]).data.tags
    assert (tags["lit_drl.parent"], tags["mlflow.parentRunId"]) == ("parent", ids[0])
