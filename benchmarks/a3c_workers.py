"""How A3C's frames/s grow with its workers."""

from benchmarks.runs import hardware
from benchmarks.speed import time_ours

FRAMES_PER_WORKER = {"a3c/cartpole": 40_000, "a3c/pong": 5_000}


def main():
    print(f"{hardware()}\n\n| Config | 1 worker | 2 workers | Ratio |\n|---|--:|--:|--:|")
    for config, frames in FRAMES_PER_WORKER.items():
        flags = ["--evaluation.target_return", "null", "--evaluation.episodes", "0", "--model.execution", "traced"]
        one, two = (
            time_ours(config, 1, [*flags, f"--model.workers={count}", f"--data.total_frames={count * frames}"]).rate
            for count in (1, 2)
        )
        print(f"| `{config}` | {one:,.0f} | {two:,.0f} | {two / one:.2f} |")


if __name__ == "__main__":
    main()
