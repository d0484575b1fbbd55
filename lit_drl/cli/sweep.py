"""`lit-drl sweep`."""

import argparse
import json
import shlex
import sys
from contextlib import redirect_stdout
from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import yaml

from lit_drl.cli.configs import read_config
from lit_drl.cli.options import Parser, number
from lit_drl.config_text import dump_yaml, parse_yaml
from lit_drl.errors import UsageError, whole

TRIALS = 20


def sweep(arguments: list[str]) -> None:
    options, fit_arguments = _parser().parse_known_args(arguments)
    seeds, jobs = whole("seeds", options.seeds), whole("jobs", options.jobs)
    trials = TRIALS if options.trials is None else whole("trials", options.trials)
    if options.trials is not None and options.search is None:
        raise UsageError("--trials counts the trials of a search. Give --search too, or use --seeds.")
    if own := {word.partition("=")[0] for word in fit_arguments} & {"--run_dir", "--print_config", "--ckpt_path"}:
        raise UsageError(
            f"{own.pop()} is for a single run. A sweep takes --sweep_dir, and resumes when it is repeated."
        )

    from lit_drl.cli.fit import make_run
    from lit_drl.cli.stored import with_source_settings
    from lit_drl.runs.search import Search, as_flags
    from lit_drl.runs.sweep import Sweep

    def check(flags: list[str]) -> dict[str, Any]:
        return make_run(with_source_settings([*fit_arguments, *flags])).config

    search = None if options.search is None else Search(_read_space(options.search))
    with TemporaryDirectory() as copies, redirect_stdout(sys.stderr):  # envs print
        fit_arguments = _with_configs_copied(fit_arguments, Path(copies))
        config = check([])
        if isinstance(config["seed_everything"], bool) or not config["evaluation"]["episodes"]:
            raise UsageError(
                "A sweep needs a number as seed_everything, its first seed, and evaluation.episodes above 0."
            )
        for values in search.edges() if search else []:
            check(as_flags(values))
        outcome = Sweep(fit_arguments, config, check, seeds, jobs, search, trials).run(
            Path(options.sweep_dir).expanduser()
        )
    if options.json:
        return print(json.dumps(asdict(outcome)))
    if search:
        print(f"The best settings: {shlex.join(as_flags(outcome.settings))}")
    scores = ", ".join("diverged" if score is None else f"{score:.4g}" for score in outcome.scores)
    print(f"Interquartile mean {outcome.iqm:.4g} over {'new ' * bool(search)}seeds ({scores}), in {outcome.folder}")


def _parser() -> argparse.ArgumentParser:
    parser = Parser(
        prog="lit-drl sweep",
        usage="lit-drl sweep --sweep_dir DIR [options] [the arguments of lit-drl fit]",
        description="Train several seeds, or search for settings. Repeating the command resumes the sweep.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("--sweep_dir", metavar="DIR", required=True, help="a new or empty folder, or that of the sweep to resume")
    add("--seeds", type=number, default=3, metavar="N", help="runs of each choice of settings (default: 3)")
    add("--jobs", type=number, default=1, metavar="N", help="runs at a time; they divide the cores (default: 1)")
    add("--search", metavar="SPACE", help="YAML, or a file of it: {model.gamma: {low: 0.9, high: 0.999}, ...}")
    add("--trials", type=number, metavar="N", help=f"choices of settings for the search to try (default: {TRIALS})")
    add("--json", action="store_true", help="print JSON: folder, settings, scores, iqm")
    return parser


def _with_configs_copied(arguments: list[str], folder: Path) -> list[str]:
    """So that editing a config while the sweep runs does not change its later jobs."""
    words = [word for each in arguments for word in (each.split("=", 1) if each.startswith("--config=") else [each])]
    for place in range(1, len(words)):
        if words[place - 1] in ("--config", "-c"):
            (copy := folder / f"{place}.yaml").write_text(dump_yaml(read_config(words[place])), "utf-8")
            words[place] = str(copy)
    return words


def _read_space(text: str) -> Any:
    if Path(text[:255]).expanduser().is_file():
        return read_config(text)
    try:
        space = parse_yaml(text)
    except yaml.YAMLError as error:
        raise UsageError(f"Cannot read --search: {getattr(error, 'problem', error)}. Mend the YAML.") from error
    if isinstance(space, str):
        raise UsageError(
            f"There is no file '{text}'. Give --search a YAML file, or YAML such as '{{model.n_step: [1, 3]}}'."
        )
    return space
