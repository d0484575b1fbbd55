import pytest

from lit_drl.acting.matches import MatchScores, play_match, random_player, rollout_player
from lit_drl.envs.board_games import BoardGame


def test_three_wins_to_one_are_191_elo_and_a_clean_sweep_is_finite():
    scores = MatchScores(0, [1.0] * 2500 + [0.0] * 1000 + [-1.0] * 500)
    assert (scores.wins, scores.draws, scores.losses, scores.score) == (2500, 1000, 500, 0.75)
    assert scores.elo == pytest.approx(190.8, abs=0.2)
    assert MatchScores(0, [-1.0] * 10).elo == pytest.approx(-528.9, abs=0.1)  # half a point of 11


@pytest.mark.parametrize("name", ["connect_four", "dots_and_boxes"])
def test_each_opening_is_played_from_both_sides(name):
    def lowest(states):
        return [state.legal_actions()[0] for state in states]

    outcomes = play_match(BoardGame(name), lowest, lowest, range(40), seed=0, opening_moves=4)
    assert outcomes[::2] == [-outcome for outcome in outcomes[1::2]]
    assert len(set(outcomes[::2])) > 1


def test_the_stronger_player_wins_and_a_game_is_the_same_in_any_share():
    game = BoardGame("connect_four")
    players = rollout_player(game, 20, 0), random_player(0)
    outcomes = play_match(game, *players, range(30), seed=0)
    assert MatchScores(0, outcomes).score > 0.75
    weak = random_player(1), random_player(2)
    assert play_match(game, *weak, range(5, 30, 2), seed=0) == play_match(game, *weak, range(30), seed=0)[5::2]
