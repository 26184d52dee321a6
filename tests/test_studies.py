"""Records are reused when, and only when, they stand for the job that is asked for."""

import contextlib
import io
import itertools
import json
import shutil
import time
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import nbformat
import pandas as pd
import papermill
import psutil
import pytest
import torch
from typer.testing import CliRunner

import dgnn_nb
from dgnn_nb.baselines.popularity import Popularity
from dgnn_nb.cli.main import app
from dgnn_nb.data.synthetic import planted
from dgnn_nb.models.scorers import DotScorer
from dgnn_nb.studies import records, reproduction, workers
from dgnn_nb.studies.reproduction import EXPERIMENTS, plan
from dgnn_nb.studies.study import Jobs, Study, seeds_of
from dgnn_nb.studies.tables import MAIN
from dgnn_nb.studies.tuning import choose, search_space
from dgnn_nb.training.registry import MODELS, model_class, parse_settings

DATA = planted(users=48, items=64, per_user=9, tastes=4)


@pytest.fixture
def trained(monkeypatch):
    """The seeds of the jobs that were carried out."""
    seeds = []

    def counted(job, *rest):
        seeds.append(job.seed)
        return records.run_job(job, *rest)

    monkeypatch.setattr(workers, "run_job", counted)
    return seeds


def test_only_what_is_missing_or_different_is_run(tmp_path, trained):
    def run(data, seeds, **settings):
        trained.clear()
        Jobs(tmp_path).run({"x": seeds_of("rp3beta", data, seeds, **settings)})
        return trained

    assert run(DATA, 2) == [0, 1]
    assert run(DATA, 3) == [2]
    assert run(DATA, 1, beta=0.3) == [0]
    assert run(replace(DATA, part=DATA.part[::-1].copy()), 1) == [0]


def test_a_run_that_stopped_early_stands_for_a_higher_limit_of_epochs(tmp_path, trained):
    def run(folder, **settings):
        found = Jobs(tmp_path / folder, device="cpu").run(
            {"x": seeds_of("bpr-mf", DATA, 1, **settings)}
        )
        return found["x"][0]["history"]["loss"]

    early = run("a", epochs=50, patience=1)
    assert run("a", epochs=90, patience=1) == early and len(trained) == 1
    assert run("b", epochs=90, patience=1) == early and len(early) < 50
    (path,) = tmp_path.glob("a/records/*")
    records.write_record(path, records.read_record(path) | {"code": "edited"})
    run("a", epochs=90, patience=1)
    assert records.read_record(path)["training"]["epochs"] == 50  # and not overwritten
    assert len(run("c", epochs=2, patience=9)) < len(run("c", epochs=3, patience=9))


def test_an_edited_model_is_run_again(tmp_path, trained, monkeypatch):
    wanted = {"x": seeds_of("popularity", DATA, 1)}
    before = Jobs(tmp_path).run(wanted)
    honest = Popularity.scorer

    def edited(self):
        scorer = honest(self)
        return DotScorer(scorer.all_items(torch.arange(48)) ** 2, torch.eye(self.n_items))

    monkeypatch.setattr(Popularity, "scorer", edited)
    assert Jobs(tmp_path, redraw=True).run(wanted) == before
    assert Jobs(tmp_path).run(wanted) != before and trained == [0, 0]
    monkeypatch.setattr(Popularity, "scorer", honest)
    assert Jobs(tmp_path).run(wanted)["x"][0]["scores"] == before["x"][0]["scores"]


def test_records_of_format_1_are_drawn_whole_with_their_commit_and_never_reused(tmp_path, trained):
    shutil.copytree(Path(__file__).parent / "fixtures" / "format-1-records", tmp_path / "records")
    stored = {(x := json.loads(p.read_text()))["model"]: x for p in tmp_path.glob("records/*")}
    wanted = {"dgnn": seeds_of("dgnn", "demo", 1, epochs=2), "ease": seeds_of("ease", "demo", 1)}
    wanted["dgnn-paths"] = seeds_of("dgnn-paths", "demo", 1, epochs=1)
    stored["dgnn-paths"] = stored.pop("dgnn-plus") | {"model": "dgnn-paths"}
    study = Study(tmp_path, "old", redraw=True)
    assert study.run(wanted) == {model: [record] for model, record in stored.items()}
    study.table(pd.DataFrame({"a": [1]}), "A caption.")
    assert "Run at commit 1d52fab." in (tmp_path / "old.md").read_text()

    Jobs(tmp_path).run(wanted)
    formats = [records.read_record(path)["format"] for path in tmp_path.glob("records/*")]
    assert trained == [0, 0, 0] and formats == [2, 2, 2]


def test_the_committed_records_open_and_name_their_commit():
    paths = list((EXPERIMENTS.parents[1] / "reports" / "records").glob("*.json"))
    assert len(paths) > 600 and all(records.read_record(x)["provenance"]["commit"] for x in paths)


def test_mistakes_in_a_comparison_surface_before_any_training(tmp_path, trained):
    with pytest.raises(dgnn_nb.InputError, match="needs social ties"):
        dgnn_nb.compare(replace(DATA, ties=DATA.ties[:0]), ["popularity", "samn"], out=tmp_path)
    with pytest.raises(dgnn_nb.InputError, match="must come from load_dataset"):
        dgnn_nb.compare("demo", out=tmp_path)
    assert not trained


def test_a_comparison_picks_every_epoch_by_the_main_metric(tmp_path):
    models = ["dskreg", "kgnn-ls", "bpr-mf"]
    own = [parse_settings(model, {})[1] for model in models]
    assert len({(x.protocol, x.monitor) for x in own}) == 3
    dgnn_nb.compare(DATA, models, 1, out=tmp_path)
    used = [records.read_record(x)["training"] for x in tmp_path.glob("records/*.json")]
    judges = [(x["protocol"] or DATA.protocol, x["monitor"]) for x in used]
    assert judges == [MAIN[DATA.protocol]] * 3


def test_own_data_is_never_put_beside_a_paper(tmp_path):
    table = dgnn_nb.compare(replace(DATA, name="ciao"), ["popularity"], 1, out=tmp_path)
    assert not len(table.filter(like="paper").columns)


def test_a_failed_job_leaves_the_table_and_an_error(tmp_path, monkeypatch):
    monkeypatch.setattr(model_class("ease"), "scorer", lambda _: 1 / 0)
    with pytest.raises(dgnn_nb.InputError, match=r"1 job\(s\) failed.*ZeroDivisionError"):
        dgnn_nb.compare(DATA, ["ease", "popularity"], 1, out=tmp_path)
    assert pd.read_csv(tmp_path / "comparison.csv")["seeds"].tolist() == [1, 0]
    assert "not run" in (tmp_path / "comparison.md").read_text()


@pytest.mark.parametrize("profiles", [["demo"], ["paper", "gpu"]])
def test_profiles_use_every_notebook_and_real_parameters(profiles):
    experiments = [experiment for name in profiles for experiment in plan(name).values()]
    notebooks = {
        path.stem: papermill.inspect_notebook(path) for path in EXPERIMENTS.glob("*.ipynb")
    }
    assert {experiment["notebook"] for experiment in experiments} == set(notebooks)
    for experiment in experiments:
        assert set(experiment) - {"notebook"} <= set(notebooks[experiment["notebook"]])
        for settings in experiment.get("variants", {}).values():
            parse_settings(experiment.get("model", "dgnn"), settings)


@pytest.mark.parametrize("name", MODELS)
def test_the_ends_of_every_search_space_are_valid_settings(name):
    space = search_space(name)
    for end in ("low", "high"):
        settings = {key: getattr(bounds, end) for key, (_, bounds) in space.items()}
        parsed = {key: x for group in parse_settings(name, settings) for key, x in group}
        assert parsed | settings == parsed
    assert all(bounds.low < default <= bounds.high for default, bounds in space.values())


@pytest.mark.parametrize(("gain", "changed"), [(-0.05, False), (0.01, False), (0.05, True)])
def test_a_trial_replaces_the_defaults_only_beyond_one_standard_error(tmp_path, gain, changed):
    class Scripted(Jobs):
        "Every trial is `gain` ahead of the defaults, with a standard error of 0.023."

        def run(self, jobs):
            return {label: [self.record(job)] for label, (job,) in jobs.items()}

        def record(self, job):
            assert not len(job.dataset.select("test"))
            default = job.settings.get("ridge", 200) == 200
            groups = [0.5] * 20 if default else [0.4 + gain, 0.6 + gain] * 10
            protocol, metric = MAIN[DATA.protocol]
            return {
                "scores": {protocol: {metric: sum(groups) / 20}},
                "groups": {protocol: {"random": {metric: groups}}},
                "history": {metric: [sum(groups) / 20]},
                "training": {"monitor": metric},
                "best_epoch": 1,
            }

    assert bool(choose(Scripted(tmp_path), "ease", DATA, 3)) == changed


def test_tune_and_compare_take_own_files(tmp_path):
    pairs = {"user": DATA.users[DATA.pairs[:, 0]], "item": DATA.items[DATA.pairs[:, 1]]}
    pd.DataFrame(pairs).to_csv(tmp_path / "likes.csv", index=False)
    common = ["--interactions", tmp_path / "likes.csv", "--out", tmp_path, "--trials", 2]
    common += ["--split", "ratio", "--device", "cpu"]

    def table(*words):
        result = CliRunner().invoke(app, [str(word) for word in (*words, *common)])
        assert result.exit_code == 0, result.output
        return pd.read_csv(io.StringIO(result.stdout), index_col=0)

    assert set(table("tune", "--model", "ease").index) == {1, 2}
    (record,) = {
        json.loads(p.read_text())["scores"]["full"]["split"] for p in tmp_path.rglob("*.json")
    }
    assert record == "valid"
    compared = table("compare", "--model", "ease", "--model", "popularity", "--seeds", 1)
    assert compared["full NDCG@20"].idxmax() == "ease"
    assert "test split" in (tmp_path / "comparison.md").read_text()


def test_a_job_that_runs_out_of_time_goes_on_to_the_same_record(tmp_path, monkeypatch):
    wanted, calls = {"x": seeds_of("bpr-mf", DATA, 2, epochs=5)}, 0
    while True:
        jobs, ticks = Jobs(tmp_path / "parts", device="cpu"), itertools.count()
        clock = SimpleNamespace(**vars(time) | {"time": ticks.__next__})
        jobs.deadline, calls = 2.5, calls + 1  # time to begin, and for three epochs
        with monkeypatch.context() as patch, contextlib.suppress(dgnn_nb.OutOfTime):
            for module in records, workers:
                patch.setattr(module, "time", clock)
            found = jobs.run(wanted)["x"]
            break
    whole = Jobs(tmp_path / "whole", device="cpu").run(wanted)["x"]
    assert calls > 2 and not list(jobs.out.glob("unfinished/*"))
    for one, other in zip(found, whole, strict=True):
        assert (one["scores"], one["history"]["loss"]) == (
            other["scores"],
            other["history"]["loss"],
        )


def test_a_reproduction_stops_at_its_limit_and_repeats_no_experiment(tmp_path, monkeypatch):
    ran, now = [], SimpleNamespace(time=lambda: 60 * len(ran))
    monkeypatch.setattr(reproduction, "execute", lambda notebook, *_, **__: ran.append(notebook))
    monkeypatch.setattr(reproduction, "time", now)
    only = ["statistics", "timing", "claims"]
    with pytest.raises(dgnn_nb.OutOfTime, match="in claims"):
        dgnn_nb.reproduce("demo", only, tmp_path, minutes=1.5)
    dgnn_nb.reproduce("demo", only, tmp_path, minutes=1.5)
    assert ran == only and not (tmp_path / "unfinished").exists()


def test_what_follows_a_failed_experiment_is_drawn_again(tmp_path, monkeypatch):
    ran = []

    def execute(notebook, *_, **__):
        ran.append(notebook)
        if ran == ["statistics"]:
            raise dgnn_nb.InputError("a passing fault")

    monkeypatch.setattr(reproduction, "execute", execute)
    monkeypatch.setattr(reproduction, "time", SimpleNamespace(time=lambda: 60 * len(ran)))
    only = ["statistics", "timing", "claims"]
    with pytest.raises(dgnn_nb.InputError, match="failed: statistics"):
        dgnn_nb.reproduce("demo", only, tmp_path, minutes=1.5)
    dgnn_nb.reproduce("demo", only, tmp_path, minutes=9)
    assert ran == only[:2] + only


def test_the_limit_reaches_the_jobs_in_a_notebook(tmp_path):
    with reproduction.new_kernel(time.time()) as kernel, pytest.raises(dgnn_nb.OutOfTime):
        reproduction.execute("variants", {"out": str(tmp_path)}, tmp_path / "copy.ipynb", kernel)
    assert not list(tmp_path.glob("records/*"))


def test_the_demo_shares_a_kernel_but_no_names_and_outlives_its_death(tmp_path, monkeypatch):
    note = (
        "import os; open(f'{out}/{name}.txt', 'w').write(f'{os.getpid()} {\"x\" in dir()}'); x = 1"
    )
    spawn = "import multiprocessing as m; m.get_context('spawn').Pool(1).apply(int)"
    codes = {"a": note, "b": f"{note}; {spawn}", "dies": "import os; os._exit(1)", "c": note}
    for name, code in codes.items():
        cells = [*map(nbformat.v4.new_code_cell, ["out = 0\nname = 0\nredraw = 0", code])]
        cells[0].metadata.tags = ["parameters"]
        kernel = {"name": "python3", "language": "python", "display_name": "python3"}
        notebook = nbformat.v4.new_notebook(cells=cells, metadata={"kernelspec": kernel})
        nbformat.write(notebook, tmp_path / f"{name}.ipynb")
    profile = "".join(f'[demo.{name}]\nnotebook = "{name}"\n' for name in codes)
    (tmp_path / "profiles.toml").write_text(profile)
    monkeypatch.setattr(reproduction, "EXPERIMENTS", tmp_path)
    with pytest.raises(dgnn_nb.InputError, match="1 of 4 experiments failed: dies"):
        dgnn_nb.reproduce(out=tmp_path)
    a, b, c = ((tmp_path / f"{name}.txt").read_text().split() for name in "abc")
    assert a == b != c and b[1] == "False" and not psutil.pid_exists(int(c[0]))
