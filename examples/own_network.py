"""Train with a network of your own as the torso.

    python examples/own_network.py

The same from the command line, in this folder:

    lit-drl fit --config ppo/cartpole --model.torso own_network.Residual --model.torso.width 32
"""

import lightning as L
from torch import nn

from lit_drl import PPO, RLDataModule, evaluate, train


class Residual(nn.Module):
    """A torso maps a batch of observations to [batch, features]. The algorithm adds the rest."""

    def __init__(self, width: int = 64):
        super().__init__()
        self.embed = nn.LazyLinear(width)  # takes its input size from the env
        self.block = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, width), nn.GELU())

    def forward(self, observations):
        features = self.embed(observations)
        return features + self.block(features)


def main():
    L.seed_everything(0)
    run = train(PPO(torso=Residual(width=32), hidden=[32]), RLDataModule("CartPole-v1", total_frames=15_000))
    return evaluate(run, torso=Residual(width=32)).mean_return


if __name__ == "__main__":
    print(f"The policy's mean return is {main():.0f}.")
