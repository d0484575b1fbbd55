import warnings
from pathlib import Path

import lightning as L
import pytest
import torch

from lit_drl import DQN, PPO, SAC, Linear, RLDataModule, UsageError, load_policy
from tests.toys import Counter, Torso
from tests.training import Metrics, Watch, fit, small


def test_a_stock_trainer_trains_to_total_frames_quietly_and_keeps_its_logger():
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        L.Trainer(accelerator="cpu").fit(DQN(), RLDataModule("CartPole-v1", total_frames=1e3))
    about_the_machine = ("tensorboard", "GPU available")
    assert [w.message for w in caught if not any(text in str(w.message) for text in about_the_machine)] == []
    (checkpoint,) = Path("lightning_logs").rglob("*.ckpt")
    policy = load_policy(checkpoint)
    assert policy.frames == 1000
    assert policy.act([0, 0, 0, 0]) in (0, 1)


def test_metrics_are_logged_by_frame():
    metrics, watch = Metrics(), Watch()
    model = small(DQN, epsilon=Linear(1, 0, fraction=0.5))
    fit(model, Counter, 128, {"logger": metrics, "callbacks": watch}, info_keys=["step"])
    assert metrics.history["schedule/epsilon"] == [(32, 0.5), (64, 0), (96, 0), (128, 0)]
    last = watch.batches[-1]
    returns, lengths = torch.tensor(last.episodes).mean(0).tolist()
    assert metrics.history["episode/return"][-1] == (128, pytest.approx(returns))
    assert metrics.history["info/step_final"][-1] == (128, pytest.approx(lengths))
    assert metrics.history["info/step"][-1][1] == pytest.approx(
        last.rollout["next", "observation"][..., 1].mean().item()
    )


def test_a_checkpoint_goes_on_with_its_counters_optimiser_and_schedules():
    fit(small(PPO, learning_rate=Linear(0.01, 0.001)), Counter, 64).save_checkpoint("a.ckpt")
    model, metrics = small(PPO, learning_rate=Linear(0.01, 0.001)), Metrics()
    trainer = L.Trainer(logger=metrics, accelerator="cpu", enable_checkpointing=False)
    trainer.fit(model, RLDataModule(Counter, 128, num_envs=4, rollout_steps=8), ckpt_path="a.ckpt")
    assert metrics.history["train/learning_rate"] == [(96, 0.001), (128, 0.001)]
    assert {int(state["step"]) for state in trainer.optimizers[0].state.values()} == {model.updates} == {40}


def test_a_frozen_torso_stays_as_it_is():
    torso = torch.nn.Linear(2, 4).requires_grad_(False)
    model = small(DQN, torso=torso)
    fit(model, Counter, 100)
    assert torch.equal(model.actor.q_network.encoder.torso.weight, torso.weight)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: DQN(gamma=1.5), "gamma must be a number between 0 and 1"),
        (lambda: DQN(epsilon=Linear(2, 0)), "epsilon must be"),
        (lambda: DQN(n_step=0), "n_step must be a whole number"),
        (lambda: PPO(learning_rate=float("nan")), "learning_rate must be"),
        (lambda: PPO(core="rnn"), "core must be one of lstm, gru"),
        (lambda: SAC(tau=0), "tau must be a number above 0"),
        (lambda: DQN(torso=Torso), "instance of torch.nn.Module"),
        (lambda: fit(DQN(optimizer_kwargs={"epsilon": 1}), Counter, 9), r"optimizer_kwargs takes \['betas'"),
        (lambda: fit(DQN(torso=torch.nn.Linear(3, 3)), Counter, 9), r"a tensor of shape \[2, 2\], failed"),
        (lambda: fit(DQN(torso=torch.nn.Flatten(0)), Counter, 9), r"returned \[4\]"),
        (lambda: fit(DQN(), Counter, 9, {"precision": "64-true"}), "Use 32-true, bf16-mixed or 16-mixed"),
        (lambda: fit(PPO(), Counter, 9, replay_size=5), "PPO does not use data.replay_size"),
    ],
)
def test_bad_settings_are_refused_by_name(make, message):
    with pytest.raises(UsageError, match=message):
        make()
