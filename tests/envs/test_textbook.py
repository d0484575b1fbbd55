import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from lit_drl import make_env
from lit_drl.envs.table import read_model

IDS = [name for name, spec in gym.registry.items() if "textbook" in str(spec.entry_point)]


@pytest.mark.filterwarnings("ignore:.*(infinity|different from the unwrapped)")
@pytest.mark.parametrize("name", IDS)
def test_each_is_a_gymnasium_env(name):
    env = make_env(name)
    env.action_space.sample = lambda: 0  # legal everywhere
    check_env(env, skip_render_check=True, skip_close_check=True)


@pytest.mark.parametrize(
    ("name", "values"),
    [("RandomWalk", np.arange(-9, 10) / 10), ("BoyanChain", -2 * np.arange(13)), ("ASplit", [0.5, 1, 0])],
)
def test_the_random_policy_has_its_published_values(name, values):
    model = read_model(make_env(f"lit_drl/{name}-v0"))
    np.testing.assert_allclose(model.evaluate(np.full(model.shape, 1 / model.shape[1]), 1), values, atol=1e-9)


def test_the_corridors_best_policy_has_its_published_value():
    model = read_model(make_env("lit_drl/ShortCorridor-v0").unwrapped)
    assert model.evaluate(np.tile([0.414, 0.586], (3, 1)), 1)[0] == pytest.approx(-11.66, abs=0.005)


def test_the_mazes_shortest_path_has_14_steps():
    model, values = read_model(make_env("lit_drl/DynaMaze-v0")), np.zeros(54)
    for _ in range(20):
        values = model.action_values(values, 0.5).max(1)
    assert values @ model.starts == 0.5**13


def test_steps_are_drawn_from_the_table():
    env = make_env("lit_drl/Baird-v0")
    env.reset(seed=0)
    np.testing.assert_allclose(np.bincount([env.step(0)[0] for _ in range(3000)]) / 3000, [1 / 6] * 6, atol=0.02)
