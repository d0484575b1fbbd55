import json
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from mlflow.entities import Metric, Param

from lit_drl import UsageError, compare
from lit_drl.runs.aggregates import bootstrap_interval, interquartile_mean
from lit_drl.runs.plot import Curve, aligned

AWKWARD = r"_it's $\nope{$ <b> %"


@pytest.fixture
def track(mlflow_client):
    experiment = mlflow_client.create_experiment(AWKWARD)

    def run(seed, values, status="FINISHED", folder=None, **settings):
        run_id = mlflow_client.create_run(experiment).info.run_id
        settings = {"model.class_path": "lit_drl.PPO", "data.env": "Env", "seed_everything": seed} | settings
        metrics = [Metric("eval/return", value, 0, 10 * step) for step, value in enumerate(values, 1)]
        mlflow_client.log_batch(run_id, metrics, [Param(name, str(value)) for name, value in settings.items()])
        mlflow_client.set_terminated(run_id, status)
        if folder:
            Path(folder).mkdir(parents=True)
            Path(folder, "run.json").write_text(json.dumps({"format_version": 1, "mlflow_run_id": run_id}))
        return run_id

    return run


def test_the_interquartile_mean_drops_a_quarter_at_each_end():
    assert interquartile_mean([[1000, 2, 4, -50], [1, 1, 2, 9]]).tolist() == [3, 1.5]
    assert interquartile_mean([1, 2, 9]) == 4


def test_the_interval_covers_the_true_value_about_as_often_as_it_says():
    intervals = np.array([bootstrap_interval(row) for row in np.random.default_rng(1).normal(3, 1, (300, 20))])
    assert 0.9 < np.mean((intervals[:, 0] < 3) & (intervals[:, 1] > 3)) < 0.98


def test_a_run_that_ended_early_keeps_its_last_value_in_the_curves():
    frames, values = aligned([Curve(np.array([10, 30]), np.array([0, 4])), Curve(np.array([5, 20]), np.array([0, 9]))])
    assert (frames.tolist(), values.tolist()) == ([10, 20, 30], [[0, 3], [2, 9], [4, 9]])


def test_seeds_of_equal_settings_make_one_row(track, cli):
    track(0, [0, 777], rate=1)  # repeated below
    for seed, last in enumerate([1, 2, 4, 100]):
        track(seed, [500, last], rate=1, threads=seed)
    track(0, [5], rate=AWKWARD)
    track(9, [9000], "KILLED", rate=1)
    status, out, err = cli(f'compare "{AWKWARD}" --json --plot curves.svg')
    single, four = json.loads(out)
    assert (status, single["label"], single["iqm"], single["interval"]) == (0, f"PPO on Env, rate={AWKWARD}", 5, None)
    assert (four["label"], sorted(four["scores"]), four["iqm"]) == ("PPO on Env, rate=1", [1, 2, 4, 100], 3)
    assert four["interval"][0] < 3 < four["interval"][1]
    assert "1 of 7 runs: unfinished" in err
    assert "same settings and seed" in err
    assert f"{single['label']} (n=1)" in ElementTree.parse("curves.svg").getroot().itertext()
    assert cli(f'compare "{AWKWARD}"')[1].splitlines()[2].split()[:2] == ["4", "3"]


def test_a_run_that_was_resumed_for_longer_counts_with_its_new_length(track, mlflow_client):
    track(0, [1], **{"data.total_frames": 10})
    mlflow_client.set_tag(track(1, [1, 2], **{"data.total_frames": 10}), "resumed.data.total_frames", "20")
    assert [group.label[-9:] for group in compare(AWKWARD)] == ["frames=20", "frames=10"]


def test_folders_stand_for_the_runs_under_them(track, caplog):
    for seed, folder in enumerate(["sweep/trial-0/seed-0", "sweep/trial-0/seed-1", "alone", "elsewhere"]):
        track(seed, [seed], folder=folder)
    Path("sweep/other").mkdir()
    Path("sweep/other/run.json").write_text('{"format_version": 1, "mlflow_run_id": "0123"}')
    (group,) = compare("sweep", "alone", Path("sweep/trial-0/seed-0"))
    assert (group.label, sorted(group.scores)) == ("PPO on Env", [0, 1, 2])
    assert "sweep/other: it is tracked in another MLflow store" in caplog.text
    for arguments, settings, message in [
        (["x' OR name LIKE '%"], {}, "neither a folder with runs in it nor an MLflow experiment"),
        (["sweep/other"], {}, "None of these is a finished run"),
        (["alone"], {"metric": "return"}, "Choose a metric from: eval/return"),
        (["alone"], {"plot": "run.json"}, "ends in .png"),
    ]:
        with pytest.raises(UsageError, match=message):
            compare(*arguments, **settings)
