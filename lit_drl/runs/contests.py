"""Scoring a board game's policy by a match."""

import re
from collections.abc import Sequence
from functools import partial

from lit_drl.acting.game_policy import GamePolicy
from lit_drl.acting.matches import MatchScores, Player, play_match, random_player, rollout_player
from lit_drl.randomness import forked_randomness, seed_generators

DEFAULT_OPPONENT = "mcts-200"
OPPONENTS = "random, or mcts-N for rollout MCTS with N simulations (at least 2)"


def is_built_in(opponent: object) -> bool:
    return isinstance(opponent, str) and bool(re.fullmatch(r"random|mcts-([2-9]|[1-9][0-9]{1,7})", opponent))


def seeded_match(
    policy: GamePolicy,
    opponent: str | GamePolicy | None,
    games: Sequence[int],
    seed: int,
    stochastic: bool = False,
    opening_moves: int | None = None,
) -> MatchScores:
    """Plays the games of these numbers against a built-in opponent or another policy."""
    player, rival = partial(policy.act_batch, stochastic=stochastic), _player(opponent, policy, seed + games[0])
    with forked_randomness():
        seed_generators(seed + games[0])
        return MatchScores(policy.frames, play_match(policy.game, player, rival, games, seed, opening_moves))


def _player(opponent: str | GamePolicy | None, policy: GamePolicy, seed: int) -> Player:
    if isinstance(opponent, GamePolicy):
        return opponent.on(policy.game).act_batch
    if opponent == "random":
        return random_player(seed)
    return rollout_player(policy.game, int((opponent or DEFAULT_OPPONENT).removeprefix("mcts-")), seed)
