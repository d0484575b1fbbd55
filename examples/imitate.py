"""From an expert to a dataset to an imitator, which never sees the env's reward. Needs the minari extra."""

import lightning as L

from lit_drl import GAIL, PPO, RLDataModule, evaluate, record, train


def expert(observation):
    """Twists Acrobot's elbow against the swing of its shoulder. A run folder or a registered model would do too."""
    return 0 if observation[4] > 0 else 2


def main():
    L.seed_everything(0)
    shown = record(expert, "datasets/acrobot", episodes=5, env="Acrobot-v1")
    data = RLDataModule("Acrobot-v1", total_frames=30_000, demonstrations="datasets/acrobot")
    scores = evaluate(train(PPO(reward=GAIL()), data), seed=100)
    print(f"The expert scores {shown.mean_return:.0f}, and its imitator {scores.mean_return:.0f}. Chance gets -500.")
    return scores.mean_return


if __name__ == "__main__":
    main()
