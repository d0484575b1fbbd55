import numpy as np
import pytest
import yaml
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Text

from lit_drl import UsageError
from lit_drl.spaces import Spaces
from tests.toys import EVERYTHING, LOPSIDED_ACTIONS, OFFSET_ACTIONS


@pytest.mark.parametrize(
    "actions",
    [
        OFFSET_ACTIONS,
        LOPSIDED_ACTIONS,
        MultiDiscrete([2, 3], start=[1, 1]),
        MultiBinary([2, 2]),
        Box(-np.inf, 1),
    ],
)
def test_spaces_survive_as_plain_data(actions):
    spaces = Spaces(EVERYTHING, actions)
    rebuilt = Spaces.rebuild(yaml.safe_load(yaml.safe_dump(spaces.describe())))
    assert rebuilt == spaces
    assert list(rebuilt.layout) == list(spaces.layout)


def test_actions_reach_the_env_in_its_own_range():
    assert Spaces(Discrete(2), OFFSET_ACTIONS).to_env(np.arange(3)).tolist() == [-1, 0, 1]
    actions = Spaces(Discrete(2), LOPSIDED_ACTIONS).to_env(np.float32([[-1, 1], [0, 0], [9, -9]]))
    assert actions.tolist() == [[2, 10], [2.5, -10], [3, -30]]


@pytest.mark.parametrize(
    ("observations", "actions"),
    [
        (Dict(mission=Text(5)), Discrete(2)),
        (Discrete(2), Dict(a=Discrete(2))),
        (Discrete(2), Box(0, 3, (1,), int)),
    ],
)
def test_unsupported_spaces_are_refused_with_a_remedy(observations, actions):
    with pytest.raises(UsageError, match=r"not supported. Use a gymnasium\.\w+Wrapper"):
        Spaces(observations, actions)


def test_the_range_of_a_discrete_observation_matters():
    spaces = Spaces(Discrete(16), Discrete(2))
    assert not spaces.fits(Spaces(Discrete(64), Discrete(2)))
    with pytest.raises(UsageError, match="outside its space"):
        spaces.read(16, batched=False)
