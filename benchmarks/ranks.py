"""Times bench/ppo-pong on one single-threaded rank and on two."""

from benchmarks.runs import hardware
from benchmarks.speed import time_ours

FRAMES_PER_RANK = 6144


def main():
    print(f"{hardware()}\n\n| Ranks | Frames/s | Ratio |\n|--:|--:|--:|")
    rates = []
    for ranks in (1, 2):
        flags = f"--trainer.accelerator cpu --trainer.devices {ranks} --data.total_frames {ranks * FRAMES_PER_RANK}"
        rates.append(time_ours("bench/ppo-pong", 1, flags.split()).rate)
        print(f"| {ranks} | {rates[-1]:,.0f} | {rates[-1] / rates[0]:.2f} |", flush=True)


if __name__ == "__main__":
    main()
