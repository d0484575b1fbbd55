"""Referees games between `lit-drl play --gtp` and GNU Go (Debian's gnugo), with the colours alternating."""

import argparse
import shutil
import subprocess
import sys
from itertools import cycle, islice

from lit_drl import load_policy

# The policy's scoring counts every stone as alive, so GNU Go must take the dead ones off.
RULES = ("--chinese-rules", "--capture-all-dead", "--positional-superko", "--never-resign")


class Program:
    def __init__(self, *command):
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1)

    def ask(self, command):
        print(command, file=self.process.stdin)
        reply = "\n".join(iter(lambda: self.process.stdout.readline().rstrip("\n"), ""))
        if not reply.startswith("="):
            sys.exit(f"{self.process.args[0]} answered '{command}' with '{reply}'")
        return reply[1:].strip()


def play(black, white, size, komi):
    """Returns the moves, which end in two passes unless the game is stopped as endless."""
    for program in black, white:
        for command in f"boardsize {size}", "clear_board", f"komi {komi}":
            program.ask(command)
    moves = []
    for colour, mover, other in islice(cycle([("b", black, white), ("w", white, black)]), 10 * size**2):
        moves.append(mover.ask(f"genmove {colour}").lower())
        other.ask(f"play {colour} {moves[-1]}")
        if moves[-2:] == ["pass", "pass"]:
            break
    return moves


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source")
    parser.add_argument("--games", type=int, default=10)
    parser.add_argument("--level", type=int, default=10, help="GNU Go's strength")
    options = parser.parse_args()
    gnugo = shutil.which("gnugo") or shutil.which("/usr/games/gnugo") or sys.exit("Run: apt-get install gnugo")
    parameters, wins = load_policy(options.source).game.parameters, 0
    ours = Program(sys.executable, "-m", "lit_drl.cli", "play", options.source, "--gtp")
    theirs = Program(gnugo, "--mode", "gtp", "--level", str(options.level), *RULES)
    for number, colour in enumerate(islice(cycle("BW"), options.games), 1):
        theirs.ask(f"set_random_seed {number}")
        moves = play(*(ours, theirs)[:: 1 if colour == "B" else -1], parameters["board_size"], parameters["komi"])
        score = ours.ask("final_score")
        wins += score.startswith(colour)
        print(f"As {colour}: {score} after {len(moves)} moves; GNU Go counts {theirs.ask('final_score')}", flush=True)
    print(f"Won {wins} of {options.games}")
    for program in ours, theirs:
        program.process.communicate("quit\n")


if __name__ == "__main__":
    main()
