"""Train with a torso of your own, register, fine-tune on two ranks, and play through HTTP and through ONNX.

    python examples/train_to_serving.py

Run it in the checkout's top folder, with the onnx extra installed. docs/shipping.md explains each command.
"""

import os
import shlex
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import gymnasium as gym
import onnxruntime
import requests

COMMANDS = [
    "lit-drl fit --model PPO --model.torso examples.own_network.Residual --data.env CartPole-v1"
    " --data.total_frames 1024 --run_dir runs/pole",
    "lit-drl register runs/pole --name pole --alias champion --trust",
    "lit-drl fit --init_from models:/pole@champion --trust --data.total_frames 8192"
    " --trainer.accelerator cpu --trainer.devices 2 --run_dir runs/tuned",
    "lit-drl register runs/tuned --name pole --alias champion --if-better --trust",
    "lit-drl export models:/pole@champion --onnx pole.onnx --trust",
]
SERVE = "mlflow models serve -m {uri} --env-manager local --host 127.0.0.1 --port {port}"


def environment():
    """With this Python's commands on the path, as if its environment were activated."""
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    return os.environ | {"PATH": path, "MLFLOW_DISABLE_TELEMETRY": "true"}


def run(command):
    print(f"$ {command}", flush=True)
    subprocess.run(shlex.split(command), env=environment(), check=True)


@contextmanager
def server(command, **fields):
    """Runs a server on a free port, and gives its address once it is healthy."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    words = shlex.split(command.format(port=port, **fields))
    process = subprocess.Popen(words, env=environment(), stdout=subprocess.DEVNULL, start_new_session=True)
    try:
        while process.poll() is None:
            with suppress(requests.ConnectionError):
                if requests.get(f"http://127.0.0.1:{port}/health", timeout=60).ok:
                    break
            time.sleep(0.2)
        else:
            raise RuntimeError(f"`{shlex.join(words)}` ended with status {process.returncode}.")
        yield f"http://127.0.0.1:{port}"
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGTERM)  # the server has processes of its own
        process.wait()


def over_http(address, observations):
    answer = requests.post(f"{address}/invocations", json={"inputs": {"observation": observations.tolist()}})
    answer.raise_for_status()
    return answer.json()["predictions"]["action"]


def play(act):
    """The return of one episode. `act` maps a batch of observations to a batch of actions."""
    env, total, ended = gym.make("CartPole-v1", max_episode_steps=200), 0, False
    observation, _ = env.reset(seed=0)
    while not ended:
        observation, reward, terminated, truncated, _ = env.step(act(observation[None])[0])
        total, ended = total + reward, terminated or truncated
    return total


def main():
    for command in COMMANDS:
        run(command)
    with server(SERVE, uri="models:/pole@champion") as address:
        served = play(lambda observations: over_http(address, observations))
    session = onnxruntime.InferenceSession("pole.onnx")
    return served, play(lambda observations: session.run(["action"], {"observation": observations})[0])


if __name__ == "__main__":
    print("The champion lasts {:.0f} of 200 steps over HTTP, and {:.0f} in onnxruntime.".format(*main()))
