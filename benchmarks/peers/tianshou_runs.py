"""The workloads of configs/bench in Tianshou, through its own trainers."""

from contextlib import suppress

import ale_py  # noqa: F401  (registers the games)
import gymnasium as gym
from marks import main
from tianshou import algorithm
from tianshou.algorithm.modelfree.c51 import C51Policy
from tianshou.algorithm.modelfree.ddpg import ContinuousDeterministicPolicy
from tianshou.algorithm.modelfree.dqn import DiscreteQLearningPolicy
from tianshou.algorithm.modelfree.reinforce import DiscreteActorPolicy
from tianshou.algorithm.modelfree.sac import AutoAlpha, SACPolicy
from tianshou.algorithm.optim import AdamOptimizerFactory as Adam
from tianshou.algorithm.optim import RMSpropOptimizerFactory
from tianshou.data import Collector, PrioritizedVectorReplayBuffer, VectorReplayBuffer
from tianshou.env import DummyVectorEnv
from tianshou.env.atari.atari_network import DQNet, ScaledObsInputActionReprNet
from tianshou.env.atari.atari_wrapper import wrap_deepmind
from tianshou.exploration import GaussianNoise
from tianshou.trainer import OffPolicyTrainerParams, OnPolicyTrainerParams
from tianshou.utils.net import continuous, discrete
from tianshou.utils.net.common import Net
from torch import nn

ENVS = {
    "cartpole": lambda: gym.make("CartPole-v1"),
    "cheetah": lambda: gym.make("HalfCheetah-v5"),
    "pong": lambda: wrap_deepmind(gym.make("PongNoFrameskip-v4")),
}
# Frames per collection, batch size, frames before learning, and updates per frame or else epochs.
SIZES = {
    "dqn-cartpole": (80, 128, 800, 0.1),
    "rainbow-cartpole": (80, 128, 800, 0.1),
    "dqn-pong": (32, 32, 320, 0.25),
    "sac-cheetah": (1, 256, 256, 1),
    "td3-cheetah": (1, 256, 256, 1),
    "ppo-cartpole": (1024, 256, 0, 4),
    "ppo-pong": (1024, 256, 0, 4),
    "a2c-cartpole": (40, 40, 0, 1),
    "trpo-cartpole": (1024, 1024, 0, 1),
}


def q_learner(method, actions, pixels):
    if method == "rainbow":
        noisy = {"hidden_sizes": [128], "linear_layer": discrete.NoisyLinear}
        network = Net(state_shape=4, action_shape=2, softmax=True, num_atoms=51, dueling_param=(noisy, noisy))
        policy = C51Policy(model=network, action_space=actions, v_min=0, v_max=100)
        return algorithm.RainbowDQN(policy=policy, optim=Adam(2.5e-4), n_step_return_horizon=3, target_update_freq=50)
    network = DQNet(4, 84, 84, actions.n) if pixels else Net(state_shape=4, action_shape=2, hidden_sizes=[120, 84])
    policy = DiscreteQLearningPolicy(model=network, action_space=actions, eps_training=0.05)
    period = 250 if pixels else 50
    return algorithm.DQN(
        policy=policy, optim=Adam(1e-4), target_update_freq=period, is_double=False, huber_loss_delta=1
    )


def on_policy_learner(method, actions, pixels):
    if pixels:
        bodies = [ScaledObsInputActionReprNet(DQNet(4, 84, 84, actions.n, True, 512))] * 2
    else:
        bodies = [Net(state_shape=4, hidden_sizes=[64, 64], activation=nn.Tanh) for _ in range(2)]
    actor = discrete.DiscreteActor(preprocess_net=bodies[0], action_shape=actions.n, softmax_output=False)
    parts = {"policy": DiscreteActorPolicy(actor=actor, action_space=actions)}
    parts["critic"] = discrete.DiscreteCritic(preprocess_net=bodies[1])
    if method == "trpo":
        return algorithm.TRPO(**parts, optim=Adam(1e-3), max_batchsize=1024)
    cls, optimizer = (algorithm.PPO, Adam(3e-4)) if method == "ppo" else (algorithm.A2C, RMSpropOptimizerFactory(7e-4))
    return cls(**parts, optim=optimizer, max_grad_norm=0.5)


def continuous_learner(method, actions, _):
    def body(**inputs):
        return Net(state_shape=17, hidden_sizes=[256, 256], **inputs)

    first, second = (continuous.ContinuousCritic(preprocess_net=body(action_shape=6, concat=True)) for _ in range(2))
    parts = {"critic": first, "critic2": second, "policy_optim": Adam(3e-4), "critic_optim": Adam(3e-4)}
    if method == "td3":
        actor = continuous.ContinuousActorDeterministic(preprocess_net=body(), action_shape=6)
        policy = ContinuousDeterministicPolicy(
            actor=actor, exploration_noise=GaussianNoise(sigma=0.1), action_space=actions
        )
        return algorithm.TD3(policy=policy, **parts)
    spread = {"unbounded": True, "conditioned_sigma": True}
    actor = continuous.ContinuousActorProbabilistic(preprocess_net=body(), action_shape=6, **spread)
    return algorithm.SAC(
        policy=SACPolicy(actor=actor, action_space=actions), alpha=AutoAlpha(-6, 0.0, Adam(3e-4)), **parts
    )


def run(_, name, frames, marks):
    (method, task), (collection, batch_size, warm_up, updates) = name.split("-"), SIZES[name]
    envs, pixels = DummyVectorEnv([ENVS[task]] * (1 if task == "cheetah" else 8)), task == "pong"
    make = continuous_learner if task == "cheetah" else q_learner if warm_up else on_policy_learner
    learner = make(method, envs.action_space[0], pixels)
    stacked = {"stack_num": 4, "ignore_obs_next": True, "save_only_last_obs": True} if pixels else {}
    if method == "rainbow":
        replay = PrioritizedVectorReplayBuffer(10_000, len(envs), alpha=0.6, beta=0.4)
    else:
        replay = VectorReplayBuffer(10_000 if warm_up else collection, len(envs), **stacked)
    collector = Collector(learner, envs, replay, exploration_noise=True)

    def mark(_, frames_so_far):
        if not marks.add(warm_up + frames_so_far):
            raise TimeoutError

    settings = {"training_collector": collector, "collection_step_num_env_steps": collection, "batch_size": batch_size}
    settings |= {"max_epochs": 1, "epoch_num_steps": frames - warm_up, "training_fn": mark}
    settings |= {"verbose": False, "show_progress": False}
    if warm_up:
        collector.collect(warm_up, random=True, reset_before_collect=True)
        settings = OffPolicyTrainerParams(update_step_num_gradient_steps_per_sample=updates, **settings)
    else:
        settings = OnPolicyTrainerParams(update_step_num_repetitions=updates, **settings)
    with suppress(TimeoutError):
        learner.run_training(settings)


if __name__ == "__main__":
    main(run)
