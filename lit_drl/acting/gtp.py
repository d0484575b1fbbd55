"""A Go policy as an engine that speaks version 2 of the Go Text Protocol."""

import inspect
import logging
import math
import re
from collections.abc import Iterable
from importlib.metadata import version
from typing import TextIO

import numpy as np

from lit_drl.acting.game_policy import GamePolicy
from lit_drl.envs.board_games import BoardGame, State
from lit_drl.errors import UsageError

log = logging.getLogger(__name__)

COLUMNS = "ABCDEFGHJKLMNOPQRST"
COLOURS = {"b": 0, "black": 0, "w": 1, "white": 1}
LONGEST_GAME = 10_000  # the controller decides when a game ends


class RefusalError(Exception):
    """A command fails, in the protocol's own words."""


class GoEngine:
    """Each method named `do_*` is a command. Games are scored by area, with every stone on the board alive."""

    def __init__(self, policy: GamePolicy) -> None:
        if policy.game.kind != "go":
            raise UsageError(f"GTP is for Go, and this policy plays {policy.game.name}. Leave out --gtp.")
        self.size, self._trained_komi = (policy.game.parameters[name] for name in ("board_size", "komi"))
        self._pass, self.policy = self.size**2, policy
        self._states: list[State] = []  # after each move
        self.do_komi(str(self._trained_komi))

    def serve(self, lines: Iterable[str], output: TextIO) -> None:
        for line in lines:
            if words := line.partition("#")[0].split():
                number = words.pop(0) if words[0].isdigit() else ""
                try:
                    reply = f"={number} {self.answer(*words or [''])}"
                except RefusalError as refusal:
                    reply = f"?{number} {refusal}"
                print(reply, end="\n\n", file=output, flush=True)
                if words == ["quit"]:
                    return

    def answer(self, name: str, *arguments: str) -> str:
        if (command := getattr(self, f"do_{name}", None)) is None:
            raise RefusalError("unknown command")
        if len(arguments) != len(inspect.signature(command).parameters):
            raise RefusalError("syntax error")
        return command(*arguments) or ""

    def do_protocol_version(self) -> str:
        return "2"

    def do_name(self) -> str:
        return "lit-drl"

    def do_version(self) -> str:
        return version("lit-drl")

    def do_known_command(self, name: str) -> str:
        return str(hasattr(self, f"do_{name}")).lower()

    def do_list_commands(self) -> str:
        return "\n".join(name.removeprefix("do_") for name in dir(self) if name.startswith("do_"))

    def do_quit(self) -> None:
        """`serve` stops after the reply."""

    def do_boardsize(self, size: str) -> None:
        if _number(size) != self.size:
            raise RefusalError("unacceptable size")
        self.do_clear_board()

    def do_clear_board(self) -> None:
        self._states = []

    def do_komi(self, komi: str) -> None:
        self.komi = _number(komi)
        if self.komi != self._trained_komi:
            log.warning(f"The network learned its values with komi {self._trained_komi}, not {self.komi}.")
        parameters = {"board_size": self.size, "komi": self.komi, "max_game_length": LONGEST_GAME}
        self.policy = self.policy.on(BoardGame("go", parameters))
        self._states = [self.policy.game.start(state.history()) for state in self._states]

    def do_play(self, colour: str, vertex: str) -> None:
        state, move = self._with_turn(colour), self._move(vertex.upper())
        if move not in state.legal_actions():
            raise RefusalError("illegal move")
        self._states.append(state.child(move))

    def do_genmove(self, colour: str) -> str:
        state = self._with_turn(colour)
        move = self.policy.act(state)
        self._states.append(state.child(move))
        return "pass" if move == self._pass else f"{COLUMNS[move % self.size]}{move // self.size + 1}"

    def do_undo(self) -> None:
        if not self._states:
            raise RefusalError("cannot undo")
        self._states.pop()

    def do_showboard(self) -> str:
        return "\n" + "\n".join(filter(None, str(self._state).splitlines()[1:]))  # an empty line would end the reply

    def do_final_score(self) -> str:
        lead = area_lead(*self._stones(self._state)) - self.komi
        return f"{'B' if lead > 0 else 'W'}+{abs(lead):g}" if lead else "0"

    @property
    def _state(self) -> State:
        return self._states[-1] if self._states else self.policy.game.start()

    def _stones(self, state: State) -> np.ndarray:
        """Black's and White's."""
        return np.reshape(state.observation_tensor(0), (-1, self.size, self.size))[:2] > 0

    def _move(self, vertex: str) -> int:
        if vertex == "PASS":
            return self._pass
        if not re.fullmatch(f"[{COLUMNS}][1-9][0-9]?", vertex):
            raise RefusalError("syntax error")
        row, column = int(vertex[1:]) - 1, COLUMNS.index(vertex[0])
        return row * self.size + column if max(row, column) < self.size else -1

    def _with_turn(self, colour: str) -> State:
        """The protocol lets either side move at any time, also once OpenSpiel holds the game to be over."""
        if (player := COLOURS.get(colour.lower())) is None:
            raise RefusalError("syntax error")
        state = self._passed_to(player, self._state)
        return self._passed_to(player, self._reopened(state)) if state.is_terminal() else state

    def _reopened(self, ended: State) -> State:
        """The same stones without their past. A last stone is played as it was, which keeps its ko."""
        *earlier, last = ended.history()
        before, state = self.policy.game.start(earlier), self.policy.game.start()
        for owner, stones in enumerate(self._stones(before)):
            for point in np.flatnonzero(stones):
                state = self._passed_to(owner, state).child(point)
        return state if last == self._pass else self._passed_to(before.current_player(), state).child(last)

    def _passed_to(self, player: int, state: State) -> State:
        return state.child(self._pass) if state.current_player() == 1 - player else state


def area_lead(black: np.ndarray, white: np.ndarray) -> int:
    """Black's points less White's, by Tromp and Taylor's rules: stones, and empty points that reach one colour only."""
    empty, reached = ~(black | white), np.stack([black, white])
    for _ in range(empty.sum()):
        wide = np.pad(reached, ((0, 0), (1, 1), (1, 1)))
        reached |= empty & (wide[:, :-2, 1:-1] | wide[:, 2:, 1:-1] | wide[:, 1:-1, :-2] | wide[:, 1:-1, 2:])
    return int(reached[0].sum() - reached[1].sum())


def _number(text: str) -> float:
    try:
        if math.isfinite(number := float(text)):
            return number
    except ValueError:
        pass
    raise RefusalError("syntax error")
