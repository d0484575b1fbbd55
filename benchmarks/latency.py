"""Times one deterministic action: `policy.act` beside Stable-Baselines3's `predict`, then ONNX and MLflow's server.

Prints a Markdown table of median microseconds, on one thread. Both libraries get networks of the same sizes.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import chdir
from pathlib import Path

WORKLOADS = ("dqn-cartpole", "ppo-cartpole", "ppo-pong")  # as in configs/bench


def microseconds(call, seconds=1.0):
    for _ in range(10):
        call()
    times, end = [], time.perf_counter() + seconds
    while (started := time.perf_counter()) < end:
        call()
        times.append(time.perf_counter() - started)
    return 1e6 * statistics.median(times)


def time_peer(names):
    """Runs in Stable-Baselines3's environment."""
    sys.path.insert(0, str(Path(__file__).with_name("peers")))
    from sb3_runs import make_model

    def predict(model):
        observation = model.env.reset()[0]
        return microseconds(lambda: model.predict(observation, deterministic=True))

    return {name: predict(make_model(name)) for name in names}


def time_ours(name, served):
    import onnxruntime
    import requests

    import lit_drl
    from examples.train_to_serving import SERVE, server
    from lit_drl.cli.configs import read_config
    from lit_drl.cli.main import main as cli

    short = "--data.total_frames 32 --data.max_episode_steps 20 --evaluation.episodes 0 --trainer.logger false"
    cli(f"fit --config bench/{name} --run_dir {name} {short} --trainer.enable_progress_bar false".split())
    observation, _ = lit_drl.make_env(read_config(f"bench/{name}")["data"]["env"]).reset(seed=0)
    policy, inputs = lit_drl.load_policy(name), {"observation": observation[None]}
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(lit_drl.export(name, f"{name}.onnx"), options)
    times = [microseconds(lambda: policy.act(observation)), microseconds(lambda: session.run(None, inputs))]
    if served:
        body = json.dumps({"inputs": {"observation": [observation.tolist()]}})
        with server(SERVE, uri=lit_drl.register(name, name, episodes=1).uri) as address:
            url, headers = f"{address}/invocations", {"Content-Type": "application/json"}
            times.append(microseconds(lambda: requests.post(url, body, headers=headers).raise_for_status()))
    return times


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=WORKLOADS, help=f"any of {WORKLOADS}")
    parser.add_argument("--peer-python", type=Path, help="a Python with Stable-Baselines3")
    parser.add_argument("--served", action="store_true", help="also time a request to `mlflow models serve`")
    parser.add_argument("--as-peer", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    os.environ["OMP_NUM_THREADS"] = "1"
    os.environ.pop("MLFLOW_TRACKING_URI", None)
    if options.as_peer:
        return print(json.dumps(time_peer(options.workloads)))
    if not options.peer_python:
        parser.error("--peer-python is required")

    from benchmarks.runs import hardware

    peer = json.loads(subprocess.check_output([options.peer_python, __file__, "--as-peer", *options.workloads]))
    columns = ["Workload", "SB3 `predict`", "`policy.act`", "Ratio", "onnxruntime", *["HTTP"] * options.served]
    print(f"{hardware()}\n\n| {' | '.join(columns)} |\n|---|{'--:|' * (len(columns) - 1)}")
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for name in options.workloads:
            times = [peer[name], *time_ours(name, options.served)]
            cells = [f"{each:,.0f}" for each in times]
            cells.insert(2, f"{times[0] / times[1]:.1f}")
            print(f"| `{name}` | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
