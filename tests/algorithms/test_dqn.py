from functools import partial

import pytest
import torch
from tensordict import TensorDict
from tensordict.nn import TensorDictModule
from torch import nn
from torchrl.modules import QValueActor
from torchrl.objectives import DQNLoss, HardUpdate

from lit_drl import DQN, Linear
from lit_drl.objectives.q_learning import QLearningLoss
from lit_drl.objectives.targets import PeriodicCopy
from lit_drl.objectives.value_forms import Mean
from tests.toys import Counter, Masked, Torso
from tests.training import Watch, fit, small, small_data


class Table(nn.Module):
    def __init__(self, rows):
        super().__init__()
        self.rows = nn.Parameter(torch.tensor(rows))

    def forward(self, inputs):
        return self.rows[inputs["observation"]]


def step(discount=0.5, mask=None):
    following = {"observation": [1], "reward": [1.0], "discount": [discount]}
    return TensorDict(
        {"observation": [0], "action": [1], "next": following | ({"action_mask": [mask]} if mask else {})},
        [1],
    )


@pytest.mark.parametrize(
    ("double", "huber", "batch", "expected"),
    [
        (False, False, step(), (2 - (1 + 0.5 * 8)) ** 2),
        (True, False, step(), (2 - (1 + 0.5 * 6)) ** 2),
        (False, True, step(), 3 - 0.5),
        (False, False, step(discount=0.0), (2 - 1) ** 2),
        (False, False, step(mask=[False, True, True]), (2 - (1 + 0.5 * 6)) ** 2),
        (True, False, step(mask=[False, False, True]), (2 - (1 + 0.5 * -4)) ** 2),
        (False, False, step(discount=0.0, mask=[False, False, False]), (2 - 1) ** 2),
    ],
)
def test_loss_by_hand(double, huber, batch, expected):
    online, target = Table([[0.0, 2, 0], [1, 5, 3]]), Table([[0.0, 0, 0], [8, 6, -4]])
    assert QLearningLoss(online, target, double, Mean(huber))(batch)["loss"].item() == expected


@pytest.mark.parametrize("double", [False, True])
def test_loss_equals_torchrls(double):
    online, target = nn.Linear(4, 3), nn.Linear(4, 3)
    terminated = torch.rand(64, 1) < 0.3
    following = {
        "observation": torch.randn(64, 4),
        "reward": torch.randn(64, 1),
        "terminated": terminated,
        "done": terminated,
    }
    batch = TensorDict({"observation": torch.randn(64, 4), "action": torch.randint(3, (64,)), "next": following}, [64])
    actor = QValueActor(online, action_space="categorical", spec=None)
    theirs = DQNLoss(actor, action_space="categorical", double_dqn=double, reduction="none")
    theirs.make_value_estimator(gamma=0.9)
    HardUpdate(theirs)
    for stored, wanted in zip(
        sorted(theirs.target_value_network_params.values(True, True), key=torch.numel),
        (target.bias, target.weight),
        strict=True,
    ):
        stored.data.copy_(wanted)
    expected = theirs(batch.clone())["loss"]

    batch["next", "reward"], batch["next", "discount"] = (
        batch["next", "reward"][:, 0],
        0.9 * ~terminated[:, 0],
    )
    networks = (TensorDictModule(net, ["observation"], ["q"]) for net in (online, target))
    reads = [nn.Sequential(network, Reader()) for network in networks]
    torch.testing.assert_close(QLearningLoss(*reads, double, Mean(huber=False))(batch)["loss"], expected)


class Reader(nn.Module):
    def forward(self, batch):
        return batch["q"]


def test_dueling_values_average_to_the_value_stream():
    model = small(DQN, dueling=True)
    fit(model, Counter, 100)
    network, inputs = model.actor.q_network, TensorDict({"observation": torch.randn(5, 2)}, [5])
    features = network.encoder(inputs)
    torch.testing.assert_close(network(inputs).mean(-1), network.value_stream(features)[:, 0])
    torch.testing.assert_close(network(inputs).diff(), network.action_stream(features).diff())


@pytest.mark.parametrize(
    ("num_envs", "rollout_steps", "frames_per_update"), [(1, 1, 4), (7, 3, 2), (16, 10, 5), (2, 1, 0.5)]
)
def test_targets_and_updates_keep_their_periods(num_envs, rollout_steps, frames_per_update, monkeypatch):
    copies = []
    monkeypatch.setattr(PeriodicCopy, "step", lambda self: copies.append(1))
    model = small(DQN, target_period=40)
    sizes = {"num_envs": num_envs, "rollout_steps": rollout_steps, "frames_per_update": frames_per_update}
    trainer = fit(model, Counter, 336, learning_starts=0, **sizes)
    assert (model.frames, len(copies)) == (336, 336 // 40)
    assert model.updates == trainer.global_step == int(336 / frames_per_update)


def test_targets_get_buffers_along_with_parameters():
    model = small(DQN, torso=Torso("batch norm"), target_period=32)
    fit(model, Counter, 128)
    online, target = model.loss.online.state_dict(), model.loss.target.state_dict()
    assert online["encoder.torso.extra.num_batches_tracked"] == model.updates  # acting and checking add none
    torch.testing.assert_close(target, online, rtol=0, atol=0)


def test_without_a_target_network_it_bootstraps_from_itself():
    model = small(DQN, target_network=False)
    fit(model, Counter, 64)
    assert model.loss.target is model.loss.online


def test_epsilon_follows_its_schedule_inside_the_captured_policy():
    def shares_of_the_commonest_action(batches):
        actions = torch.cat([batch.rollout["action"].flatten() for batch in batches])
        return actions.bincount().max() / len(actions)

    model, watch = small(DQN, learning_rate=0, hidden=[], epsilon=Linear(1, 0, frames=2000)), Watch()

    fit(model, partial(Counter, longest=1), 2400, {"callbacks": watch}, learning_starts=0)
    assert shares_of_the_commonest_action(watch.batches[:6]) < 0.5
    assert shares_of_the_commonest_action(watch.batches[-6:]) == 1


def test_a_huge_illegal_advantage_changes_no_dueling_value():
    model = small(DQN, dueling=True)
    small_data(model, Masked, 100).connect(model)
    network = model.actor.q_network
    inputs = TensorDict({"observation": [[0.5]], "action_mask": [[True, True, False]]}, [1])
    before = network(inputs)[0, :2]
    network.action_stream[-1].bias.data[2] = 1e6
    assert torch.equal(network(inputs)[0, :2], before)
