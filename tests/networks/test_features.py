import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple
from hypothesis import given
from hypothesis import strategies as st

from lit_drl.networks.features import Fourier, Raw, States, Tiles, number_ranges
from lit_drl.networks.value_functions import LinearValues, as_batch
from lit_drl.spaces import Spaces


def spaces_of(observation):
    return Spaces(observation, Discrete(2))


def scaled(kind, spaces, *sizes):
    return kind(spaces, number_ranges(spaces), *sizes)


MIXED = spaces_of(
    Dict(a=Box(-np.inf, np.inf, (1,)), b=Box(0, np.inf, ()), c=Box(-1, 3, (1, 1)), d=Discrete(3, start=4))
)
LINE = spaces_of(Box(0, 8, (1,)))
BASES = [scaled(Tiles, MIXED, 4, 3), scaled(Fourier, MIXED, 2, 2), Raw(MIXED)]
numbers = st.floats(-(2.0**100), 2.0**100, width=32)


@given(st.sampled_from(BASES), numbers, numbers, numbers, st.integers(4, 6))
def test_training_and_serving_agree_on_any_observation(basis, a, b, c, d):
    inputs = MIXED.read({"a": [a], "b": b, "c": [[c]], "d": d}, batched=False)
    function = LinearValues(basis, np.random.default_rng(0).normal(size=(basis.size, 2)))
    values = function(as_batch(inputs)).detach().numpy()
    np.testing.assert_allclose(function.points(inputs)[0].values(function.as_array()), values[0], atol=1e-9)
    np.testing.assert_allclose(basis.matrix(inputs) @ function.as_array(), values, atol=1e-9)
    assert not basis.sparse or (basis.encode(inputs)[0] // 4**4 == range(4)).all()  # one tile of each tiling


def test_each_state_has_its_own_feature():
    spaces = spaces_of(Tuple([Discrete(2, start=-1), MultiDiscrete([3], start=[5]), MultiBinary(1)]))
    first, second, third = np.indices((2, 3, 2)).reshape(3, -1)
    inputs = spaces.read((first - 1, second[:, None] + 5, third[:, None]), batched=True)
    assert States(spaces).indices(inputs) == States(spaces)(as_batch(inputs))[:, 0].tolist() == list(range(12))


def test_points_share_tiles_by_their_distance():
    features = scaled(Tiles, LINE, 4, 2).matrix(LINE.read(np.arange(6)[:, None] + 0.5, batched=True))
    assert (features @ features[0]).tolist() == [4, 3, 2, 1, 0, 0]


def test_fourier_features_by_hand():
    spaces = spaces_of(Box(np.float32([0, -np.inf]), np.float32([3, np.inf])))
    features = scaled(Fourier, spaces, 1, 2).matrix(spaces.read([1, 0.5], batched=False))  # scaled to 1/3 and 2/3
    np.testing.assert_allclose(features, [[1, 0.5, -0.5, -1]], atol=1e-5)
