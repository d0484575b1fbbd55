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


def test_scores_at_the_end_of_long_episodes_keep_their_proportions():
    rewards, starts = torch.zeros(500, 3), torch.zeros(500, 3, dtype=torch.bool)
    rewards[-1], starts[0] = torch.tensor([60.0, 90, 120]), True
    assert RewardScaler(0.99)(rewards, starts)[-1].tolist() == [5, 7.5, 10]
