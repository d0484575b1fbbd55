"""The five main workloads as a plain TorchRL loop: its collector, buffer and losses, with the update compiled."""

import ale_py  # noqa: F401  (registers the games)
import gymnasium as gym
import torch
from gymnasium.wrappers import AtariPreprocessing, FrameStackObservation
from marks import main
from tensordict.nn import NormalParamExtractor, TensorDictModule, TensorDictSequential
from torch import nn
from torchrl.collectors import Collector
from torchrl.data import LazyTensorStorage, SamplerWithoutReplacement, TensorDictReplayBuffer
from torchrl.envs import DoubleToFloat, GymWrapper, SerialEnv
from torchrl.modules import MLP, EGreedyModule, ProbabilisticActor, QValueActor, TanhNormal, ValueOperator
from torchrl.objectives import ClipPPOLoss, DQNLoss, HardUpdate, SACLoss, SoftUpdate
from torchrl.objectives.value import GAE

ENVS = {
    "cartpole": lambda: gym.make("CartPole-v1"),
    "cheetah": lambda: gym.make("HalfCheetah-v5"),
    "pong": lambda: FrameStackObservation(AtariPreprocessing(gym.make("ALE/Pong-v5", frameskip=1)), 4),
}
# Frames per collection, batch size, frames before learning, and updates per collection.
SIZES = {
    "dqn-cartpole": (80, 128, 800, 8),
    "dqn-pong": (32, 32, 320, 8),
    "sac-cheetah": (1, 256, 256, 1),
    "ppo-cartpole": (1024, 256, 0, 16),
    "ppo-pong": (1024, 256, 0, 16),
}


class NatureCNN(nn.Sequential):
    def __init__(self):
        layers = nn.Conv2d(4, 32, 8, 4), nn.Conv2d(32, 64, 4, 2), nn.Conv2d(64, 64, 3)
        rectified = [each for layer in layers for each in (layer, nn.ReLU())]
        super().__init__(*rectified, nn.Flatten(), nn.Linear(3136, 512), nn.ReLU())

    def forward(self, pixels):
        return super().forward(pixels.reshape(-1, 4, 84, 84) / 255).reshape(*pixels.shape[:-3], -1)


def dqn(spec, pixels):
    network = (
        nn.Sequential(NatureCNN(), nn.Linear(512, 6))
        if pixels
        else MLP(4, 2, num_cells=[120, 84], activation_class=nn.ReLU)
    )
    actor = QValueActor(network, spec=spec)
    loss = DQNLoss(actor, loss_function="smooth_l1", action_space=spec)
    copy = HardUpdate(loss, value_network_update_interval=250 if pixels else 50)
    return TensorDictSequential(actor, EGreedyModule(spec, 0.05, 0.05)), loss, copy, 10


def ppo(spec, pixels):
    shared = NatureCNN() if pixels else None

    def network(outputs):
        return nn.Sequential(shared, nn.Linear(512, outputs)) if pixels else MLP(4, outputs, num_cells=[64, 64])

    logits = TensorDictModule(network(spec.n), ["observation"], ["logits"])
    actor = ProbabilisticActor(
        logits, ["logits"], distribution_class=torch.distributions.Categorical, return_log_prob=True
    )
    return actor, ClipPPOLoss(actor, ValueOperator(network(1)), normalize_advantage=True, functional=False), None, 0.5


def sac(spec, _):
    sizes = {"num_cells": [256, 256], "activation_class": nn.ReLU}
    network = TensorDictModule(
        nn.Sequential(MLP(17, 12, **sizes), NormalParamExtractor()), ["observation"], ["loc", "scale"]
    )
    actor = ProbabilisticActor(network, ["loc", "scale"], spec=spec, distribution_class=TanhNormal)
    loss = SACLoss(actor, ValueOperator(MLP(23, 1, **sizes), ["observation", "action"]), target_entropy=-6)
    return actor, loss, SoftUpdate(loss, tau=0.005), None


def run(_, name, frames, marks):
    (method, task), (collection, batch_size, warm_up, updates) = name.split("-"), SIZES[name]

    def make_env():
        return GymWrapper(ENVS[task](), categorical_action_encoding=True)

    env = make_env().append_transform(DoubleToFloat()) if task == "cheetah" else SerialEnv(8, make_env)
    policy, loss, target, largest_norm = {"dqn": dqn, "ppo": ppo, "sac": sac}[method](
        env.action_spec_unbatched, task == "pong"
    )
    storage, sampler = (
        LazyTensorStorage(10_000 if warm_up else collection),
        None if warm_up else SamplerWithoutReplacement(),
    )
    replay = TensorDictReplayBuffer(storage=storage, sampler=sampler, batch_size=batch_size)
    optimizer = torch.optim.Adam(loss.parameters(), 3e-4)
    advantage = (
        None if warm_up else GAE(gamma=0.99, lmbda=0.95, value_network=loss.critic_network, deactivate_vmap=True)
    )

    @torch.compile
    def update(batch):
        sum(value for key, value in loss(batch).items() if key.startswith("loss")).backward()
        if largest_norm:
            nn.utils.clip_grad_norm_(loss.parameters(), largest_norm)
        optimizer.step()
        optimizer.zero_grad()

    collector = Collector(env, policy, frames_per_batch=collection, total_frames=frames, init_random_frames=warm_up)
    for count, rollout in enumerate(collector, 1):
        with torch.no_grad():
            replay.extend((advantage(rollout) if advantage else rollout).reshape(-1))
        if count * collection > warm_up:
            for _ in range(updates):
                update(replay.sample())
                if target:
                    target.step()
            if not marks.add(count * collection):
                break


if __name__ == "__main__":
    main(run)
