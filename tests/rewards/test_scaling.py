import numpy as np
import torch

from lit_drl.rewards.scaling import RewardScaler


def test_rewards_are_divided_by_the_spread_of_their_running_sum_across_rollouts():
    rewards, starts = 30 * torch.randn(12, 3), torch.rand(12, 3) < 0.3
    starts[0] = True
    sums, running = [], np.zeros(3)
    for reward, start in zip(rewards.numpy(), starts.numpy(), strict=True):
        running = reward + 0.9 * np.where(start, 0, running)
        sums.append(running)
    scaler = RewardScaler(0.9)
    scaler(rewards[:5], starts[:5])
    np.testing.assert_allclose(scaler(rewards[5:], starts[5:]), rewards[5:] / np.std(sums), rtol=1e-5)
