"""`lit-drl compare`."""

import argparse
import json
from dataclasses import asdict
from typing import Any

import lit_drl


def add_compare(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("sources", nargs="+", metavar="RUNS", help="run folders, sweep folders, runs:/ID or an experiment's name")
    add("--metric", default="eval/return", metavar="NAME", help="the logged metric (default: eval/return)")
    add("--plot", metavar="FILE", help="draw the curves in a .png, .svg or .pdf file")
    add("--json", action="store_true", help="print a JSON list: label, run_ids, scores, iqm, interval")
    parser.set_defaults(command=_compare)


def _compare(options: argparse.Namespace) -> None:
    groups = lit_drl.compare(*options.sources, metric=options.metric, plot=options.plot)
    print(json.dumps([asdict(group) for group in groups]) if options.json else _table(groups))


def _table(groups: list[Any]) -> str:
    rows = [("Runs", "IQM", "95% interval", "Settings")]
    for group in groups:
        interval = "{:.4g} to {:.4g}".format(*group.interval) if group.interval else "-"
        rows.append((str(len(group.scores)), f"{group.iqm:.4g}", interval, group.label))
    widths = [*(max(len(row[column]) for row in rows) for column in range(3)), 0]
    return "\n".join("  ".join(map(str.rjust, row, widths)) for row in rows)
