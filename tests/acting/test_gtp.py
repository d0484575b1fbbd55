import io

import numpy as np
import pytest

from lit_drl.acting.gtp import GoEngine, area_lead
from lit_drl.envs.board_games import BoardGame
from tests.games import arbitrary, random_game, searcher


def replies(*lines, game="go(board_size=9)"):
    output = io.StringIO()
    GoEngine(searcher(game, 2, arbitrary)).serve(lines, output)
    return [reply.rstrip() for reply in output.getvalue().split("\n\n")[:-1]]


def test_a_session_follows_the_protocol():
    session = {
        "7 protocol_version # a comment": "=7 2",
        "known_command genmove": "= true",
        "known_command serve": "= false",
        "8 fly": "?8 unknown command",
        "9": "?9 unknown command",
        "boardsize 19": "? unacceptable size",
        "boardsize 9": "=",
        "undo": "? cannot undo",
        "0 final_score": "=0 W+7.5",
        "play black j9": "=",
        "final_score": "= B+73.5",
        "play W J9": "? illegal move",
        "play w K1": "? illegal move",
        "play w I1": "? syntax error",
        "play red A1": "? syntax error",
        "play w": "? syntax error",
        "komi nan": "? syntax error",
        "komi 81": "=",
        "1 final_score": "=1 0",
        "2 undo": "=2",
        "3 final_score": "=3 W+81",
        "quit": "=",
    }
    assert replies("", *session, "name") == list(session.values())


def test_either_side_may_move_at_any_time_and_stones_are_taken():
    moves = ["b A2", "w A1", "b pass", "w pass", "w C3", "w C2", "b B1"]
    *done, board = replies(*(f"play {move}" for move in moves), "showboard", game="go(board_size=3)")
    assert set(done) == {"="}
    assert board.split() == ["=", "3", "++O", "2", "X+O", "1", "+X+", "ABC"]


def test_a_ko_holds_after_a_move_that_repeats_a_position():
    vertices = ["B2", "B1", "A1", "A2", "C2", "B3", "C3", "A3", "A1", "A2", "A3", "B3", "A3"]
    moves = (f"play {'bw'[number % 2]} {vertex}" for number, vertex in enumerate(vertices))
    assert replies(*moves, game="go(board_size=3)") == ["="] * 12 + ["? illegal move"]


def test_it_plays_on_past_the_length_that_it_trained_on_and_another_engine_agrees():
    mover, follower = (GoEngine(searcher("go(board_size=5,max_game_length=6)", 2, arbitrary)) for _ in range(2))
    for colour in "bw" * 30:
        follower.answer("play", colour, mover.answer("genmove", colour))
    assert mover.answer("showboard") == follower.answer("showboard")
    assert sum(map(mover.answer("showboard").count, "XO")) > 6


@pytest.mark.parametrize("seed", range(10))
def test_the_score_is_the_one_that_open_spiel_trains_on(seed):
    last = random_game(BoardGame("go(board_size=5,max_game_length=20)"), seed)[-1]
    lead = area_lead(*np.reshape(last.observation_tensor(0), (4, 5, 5))[:2] > 0)
    for margin in (0.5, -0.5):
        game = BoardGame("go(board_size=5,max_game_length=20)", {"komi": lead - margin})
        assert game.outcome(game.start(last.history())) == np.sign(margin)
