"""`lit-drl export` and `lit-drl register`."""

import argparse
import json
from dataclasses import asdict

import lit_drl
from lit_drl.cli.options import add_episodes, add_source, call


def add_export(parser: argparse.ArgumentParser) -> None:
    add_source(parser)
    parser.add_argument("--onnx", metavar="FILE", required=True, help="the .onnx file to write")
    parser.set_defaults(command=_export)


def _export(options: argparse.Namespace) -> None:
    print(f"The policy is in {call(lit_drl.export, options)}")


def add_register(parser: argparse.ArgumentParser) -> None:
    add_source(parser)
    add = parser.add_argument
    add("--name", required=True, help="the registered model; it is created if it is new")
    add("--alias", help="an alias to point to the new version, such as champion")
    add("--if-better", action="store_true", help="move the alias only if it beats the holder on the same episodes")
    add_episodes(parser)
    add("--json", action="store_true", help="print JSON: uri, mean_return, has_alias, holder_uri, holder_return")
    parser.set_defaults(command=_register)


def _register(options: argparse.Namespace) -> None:
    done = call(lit_drl.register, options)
    if options.json:
        return print(json.dumps(asdict(done)))
    print(f"Registered {done.uri}, with a mean return of {done.mean_return:.5g} over {options.episodes} episodes")
    if done.holder_uri:
        print(f"The holder, {done.holder_uri}, gets {done.holder_return:.5g} on the same episodes")
    if options.alias:
        print(f"models:/{options.name}@{options.alias} {'is now this version' if done.has_alias else 'stays as it is'}")
