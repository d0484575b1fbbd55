"""Plays every possible line of tic-tac-toe against a policy, on both sides, and counts those that it loses."""

import argparse
from collections import Counter

import torch

from lit_drl import load_policy


def outcomes(policy, side):
    """How many lines end in each outcome for the policy."""
    ends, states = Counter(), [policy.game.start()]
    while states:
        if states[0].current_player() == side:
            states = [state.child(move) for state, move in zip(states, policy.act_batch(states), strict=True)]
        else:
            states = [state.child(move) for state in states for move in state.legal_actions()]
        ends.update(state.returns()[side] for state in states if state.is_terminal())
        states = [state for state in states if not state.is_terminal()]
    return ends


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source")
    policy = load_policy(parser.parse_args().source)
    torch.set_num_threads(1)
    for simulations in (policy.simulations, 0):
        policy.simulations = simulations
        for side, name in enumerate(("first", "second")):
            ends = outcomes(policy, side)
            print(f"{policy.simulations} simulations, moving {name}: {ends[1]} won, {ends[0]} drawn, {ends[-1]} lost")


if __name__ == "__main__":
    main()
