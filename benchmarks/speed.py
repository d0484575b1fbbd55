"""Times each config in configs/bench beside Stable-Baselines3, and prints a Markdown table.

Ours runs through `lit-drl fit` with MLflow on, and its clock is the time stamps of its logged metrics.
The steady rate is taken over the last two thirds of the frames. Each side gets its best thread count.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from benchmarks.runs import LIT_DRL, environment, hardware, metric_history
from lit_drl.cli.configs import bundled_names, read_config


class Timing(NamedTuple):
    rate: float
    seconds: float
    megabytes: float
    threads: int


def measure(command, folder):
    """The output, wall time and peak memory of a command."""
    with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
        started = time.perf_counter()
        process = subprocess.Popen(command, cwd=folder, stdout=out, stderr=err, env=environment())
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        out.seek(0)
        err.seek(0)
        if status:
            raise SystemExit(f"{command} failed:\n{err.read().decode()}")
        return out.read(), seconds, usage.ru_maxrss / 1e3


def steady_rate(marks):
    last_frame, end = marks[-1]
    first_frame, start = next(mark for mark in marks if mark[0] >= last_frame / 3)
    return (last_frame - first_frame) / (end - start)


def time_ours(config, threads, flags):
    with tempfile.TemporaryDirectory() as folder:
        command = [LIT_DRL, "fit", "--config", config, "--run_dir", "run", "--threads", str(threads)]
        _, seconds, megabytes = measure([*command, *flags], folder)
        marks = [(point.step, point.timestamp / 1000) for point in metric_history(Path(folder), "updates")]
    return Timing(steady_rate(marks), seconds, megabytes, threads)


def time_peer(name, threads, python):
    frames = read_config(f"bench/{name}")["data"]["total_frames"]
    script = Path(__file__).with_name("sb3_workloads.py")
    with tempfile.TemporaryDirectory() as folder:
        output, seconds, megabytes = measure([python.absolute(), script, name, str(frames), str(threads)], folder)
    return Timing(steady_rate(json.loads(output)), seconds, megabytes, threads)


def main():
    workloads = [name.removeprefix("bench/") for name in bundled_names() if name.startswith("bench/")]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=workloads, help=f"any of {workloads}")
    parser.add_argument("--peer-python", type=Path, required=True, help="a Python with Stable-Baselines3")
    parser.add_argument("--threads", type=int, nargs="+", default=sorted({1, os.cpu_count()}), help="counts to try")
    options = parser.parse_args()

    import torch

    from lit_drl.engine.precision import has_fast_bf16

    variants = {"fp32, traced": ["--model.execution", "traced"], "fp32, compiled": ["--model.execution", "compiled"]}
    if has_fast_bf16(torch.device("cpu")):
        variants["bf16, compiled"] = [*variants["fp32, compiled"], "--trainer.precision", "bf16-mixed"]
    else:
        print("This CPU has no bf16 instructions, so bf16 is not timed.", file=sys.stderr)

    print(f"{hardware()}\n\n| Workload | Library | Threads | Frames/s | Ratio | Command (s) | Peak memory (MB) |")
    print("|---|---|--:|--:|--:|--:|--:|")
    for name in options.workloads:
        peer = max(time_peer(name, threads, options.peer_python) for threads in options.threads)
        rows = {"Stable-Baselines3": peer}
        counts = options.threads
        for variant, flags in variants.items():
            best = rows[f"lit_drl {variant}"] = max(time_ours(f"bench/{name}", threads, flags) for threads in counts)
            counts = [best.threads]
        for library, row in rows.items():
            cells = f"{row.rate:,.0f} | {row.rate / peer.rate:.2f} | {row.seconds:.0f} | {row.megabytes:,.0f}"
            print(f"| `{name}` | {library} | {row.threads} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
