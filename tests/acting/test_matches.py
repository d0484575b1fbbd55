from functools import partial

import pytest

from lit_drl.acting.matches import MatchScores, play_match, random_player, rollout_player
from lit_drl.envs.board_games import BoardGame


def test_three_wins_to_one_are_191_elo_and_a_clean_sweep_is_finite():
    scores = MatchScores(0, [1.0] * 2500 + [0.0] * 1000 + [-1.0] * 500)
    assert (scores.wins, scores.draws, scores.losses, scores.score) == (2500, 1000, 500, 0.75)
    assert scores.elo == pytest.approx(190.8, abs=0.2)
    assert MatchScores(0, [-1.0] * 10).elo == pytest.approx(-528.9, abs=0.1)  # half a point of 11


def lowest(states):
    return [state.legal_actions()[0] for state in states]


@pytest.mark.parametrize("name", ["connect_four", "dots_and_boxes"])
def test_each_opening_is_played_from_both_sides_whichever_rank_has_it(name):
    play = partial(play_match, BoardGame(name), lowest, lowest, seed=0, opening_moves=4)
    outcomes = play(range(40))
    assert outcomes[::2] == [-outcome for outcome in outcomes[1::2]]
    assert len(set(outcomes[::2])) > 1
    assert play(range(5, 40, 3)) == outcomes[5::3]


def test_no_opening_comes_again_until_all_have_come():
    def noting(states):
        firsts.append([state.history()[0] for state in states])
        return lowest(states)

    firsts = []
    play_match(BoardGame("tic_tac_toe"), noting, lowest, range(36), seed=0)
    assert sorted(firsts[0][:9]) == sorted(firsts[0][9:]) == list(range(9))


def test_the_stronger_player_wins():
    game = BoardGame("connect_four")
    outcomes = play_match(game, rollout_player(game, 30, 0), random_player(0), range(30), seed=0)
    assert MatchScores(0, outcomes).score > 0.75
