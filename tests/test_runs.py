"""Saved runs: nothing is lost, overwritten or silently misread."""

import json
import multiprocessing
import random
import shutil
import time
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest
import torch

import dgnn_nb
from dgnn_nb import InputError
from dgnn_nb.data.dataset import checksum
from dgnn_nb.data.synthetic import planted
from dgnn_nb.models.dgnn.model import DGNN
from dgnn_nb.training.runs import claim, read_run

DATA = replace(planted(users=40, items=48, tastes=4), borrowed=("valid",))
FIXTURES = Path(__file__).parent / "fixtures"
RELEASED = sorted(FIXTURES.glob("format-?/*"))


def fit(out=None, **options):
    return dgnn_nb.fit("dgnn", DATA, out=out, **{"epochs": 3, "device": "cpu"} | options)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.glob("[!.]*")}


@pytest.fixture
def run(tmp_path):
    fit(tmp_path / "run")
    return tmp_path / "run"


@pytest.mark.parametrize("saved", RELEASED, ids=lambda path: f"{path.parent.name} {path.name}")
def test_a_released_run_still_opens_and_resumes(saved, tmp_path):
    """Never regenerate these fixtures: they stand for runs that users have stored."""
    expected = pd.read_csv(saved / "expected.csv")
    lists = dgnn_nb.load_model(saved).score(expected[["user", "item"]])
    assert lists["score"].to_numpy() == pytest.approx(expected["score"].to_numpy(), abs=1e-4)
    moved = shutil.copytree(saved, tmp_path / "moved")
    assert len(dgnn_nb.fit(out=moved, resume=True, epochs=3).history) == 3
    assert json.loads((moved / "run.json").read_text())["format"] == 2
    assert checksum(read_run(moved).data) == checksum(read_run(saved).data)


def test_a_run_of_format_1_is_whole_and_resumes_with_its_files(tmp_path):
    folder = shutil.copytree(FIXTURES / "format-1-files", tmp_path / "files")
    tables = [folder / name for name in ("orders.csv", "friends.csv", "shelves.csv")]
    model, expected = dgnn_nb.load_model(folder / "run"), pd.read_csv(folder / "expected.csv")
    lists = model.recommend(k=3)
    assert lists["item"].tolist() == expected["item"].tolist()
    assert lists["score"].to_numpy() == pytest.approx(expected["score"].to_numpy(), abs=1e-4)
    assert model.data.dated and model.data.titles[0] == "Item 3"
    assert set(model.recommend(where={"category": "toys"})["item"]) == {"i1", "i3", "i5", "i7"}

    for epochs in 3, 4:
        data = dgnn_nb.read_dataset(*tables)
        longer = dgnn_nb.fit("dgnn", data, out=folder / "run", resume=True, epochs=epochs)
        assert len(longer.history) == epochs
    with pytest.raises(InputError, match="data has changed"):
        dgnn_nb.fit("dgnn", dgnn_nb.read_dataset(tables[0]), out=folder / "run", resume=True)


def test_a_run_of_format_2_holds_all_that_was_read():
    data = read_run(FIXTURES / "format-2" / "dgnn-paths").data
    assert data.dated and len(data.events.pairs) == 40 and len(data.dislikes)
    assert set(data.event_types) == {"view", "purchase"} and data.events.weight.max() == 3
    kinds = [one.kind for one in (data.item_attributes | data.user_attributes).values()]
    assert kinds == ["words", "category", "number", "date", "vector", "category"]


def test_a_run_is_not_overwritten_unasked(run):
    before = contents(run)
    for attempt in (lambda: fit(run), lambda: fit().save(run)):
        with pytest.raises(InputError, match="already holds a run"):
            attempt()
    with pytest.raises(InputError, match="dim=0"):
        fit(run, overwrite=True, dim=0)
    assert contents(run) == before

    (run / "notes.txt").write_text("mine")
    fit(run, overwrite=True, seed=5)
    assert dgnn_nb.load_model(run).run.seed == 5 and (run / "notes.txt").read_text() == "mine"


@pytest.mark.parametrize("name", ["history.csv", "run.json"])
@pytest.mark.parametrize("option", ["overwrite", "resume"])
def test_a_folder_of_other_files_is_never_written(tmp_path, name, option):
    (tmp_path / name).write_text('{"mine": 1}')
    with pytest.raises(InputError):
        fit(tmp_path, **{option: True})
    assert contents(tmp_path) == {name: b'{"mine": 1}'}


def test_a_refused_run_leaves_no_folder(tmp_path):
    with pytest.raises(InputError, match="Did you mean 'dim'"):
        fit(tmp_path / "run", dims=4)
    assert not (tmp_path / "run").exists()


def test_two_writers_do_not_share_a_folder(run):
    with claim(run, replace=True), pytest.raises(InputError, match="Another process"):
        fit(run, resume=True)


@pytest.mark.parametrize("change", [{"seed": 1}, {"dim": 8}, {"batch_size": 9}, {"epochs": 2}])
def test_resume_refuses_other_settings(run, change):
    with pytest.raises(InputError, match=f"Cannot resume with {next(iter(change))}"):
        fit(run, resume=True, **change)


def test_resume_refuses_changed_data(run):
    with pytest.raises(InputError, match="data has changed"):
        dgnn_nb.fit("dgnn", replace(DATA, ties=DATA.ties[:0]), out=run, resume=True)


@pytest.mark.parametrize("pattern", ["run.json", "data-*", "weights-*"])
@pytest.mark.parametrize("harm", ["delete", "empty", "halve"])
def test_damage_is_named(run, pattern, harm):
    path = next(run.glob(pattern))
    content = path.read_bytes()
    path.unlink()
    if harm != "delete":
        path.write_bytes(content[: len(content) // 2 if harm == "halve" else 0])
    with pytest.raises(InputError, match=path.name):
        dgnn_nb.load_model(run)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        ({"format": 3}, "format 3"),
        ({"data": "../x"}, "damaged"),
        ({"settings": {"dim": 4}}, "do not fit"),
    ],
)
def test_an_edited_manifest_is_refused(run, edit, message):
    (run / "run.json").write_text(json.dumps(json.loads((run / "run.json").read_text()) | edit))
    with pytest.raises(InputError, match=message):
        dgnn_nb.load_model(run)


def test_a_non_finite_loss_keeps_the_best_weights(tmp_path, monkeypatch):
    expected, loss = fit(epochs=2).recommend(), DGNN.loss
    monkeypatch.setattr(DGNN, "start_epoch", lambda self, epoch: setattr(self, "epoch", epoch))
    monkeypatch.setattr(DGNN, "loss", lambda m, b: loss(m, b) * (torch.nan if m.epoch > 2 else 1))
    assert len(fit(tmp_path, epochs=9).history) == 2
    assert dgnn_nb.load_model(tmp_path, "cpu").recommend().equals(expected)


def test_a_diverged_refit_leaves_the_validated_model(monkeypatch):
    expected, built = fit(refit=False), []
    monkeypatch.setattr(DGNN, "start_epoch", lambda self, epoch: built.append(self))
    loss = DGNN.loss
    monkeypatch.setattr(DGNN, "loss", lambda m, b: loss(m, b) * (1 if m is built[0] else torch.nan))
    assert fit().recommend().equals(expected.recommend())
    with pytest.raises(InputError, match="no weights to keep"):
        fit()


def test_what_cannot_fit_in_memory_is_refused_early():
    with pytest.raises(InputError, match="GiB of memory"):
        dgnn_nb.fit("dgnn", planted(400_000, 800_000, 1, 0), dim=1024, layers=8, device="cpu")


def train_until_killed(folder, threads, pipe):
    torch.set_num_threads(threads)
    fit(epochs=1)  # loads the kernels, so that the kill lands in training or saving
    start = time.perf_counter()
    pipe.send("training")
    fit(folder, epochs=12)
    pipe.send(time.perf_counter() - start)


def test_killed_at_twenty_random_moments(tmp_path):
    context, rng = multiprocessing.get_context("forkserver"), random.Random(0)
    slow = ["dgnn_nb.serving.recommender", "dgnn_nb.models.dgnn.model", "torch_geometric", "pytest"]
    context.set_forkserver_preload([*slow, "numba.np.arraymath", "scipy.linalg"])

    def start(folder):
        ours, theirs = context.Pipe()
        arguments = folder, torch.get_num_threads(), theirs
        (child := context.Process(target=train_until_killed, args=arguments)).start()
        theirs.close()
        ours.recv()
        return child, ours

    seconds = start(tmp_path / "unbroken")[1].recv()
    unbroken, cut_short = dgnn_nb.load_model(tmp_path / "unbroken", "cpu"), 0
    for attempt in range(20):
        child, pipe = start(folder := tmp_path / str(attempt))
        pipe.poll(rng.uniform(0, seconds))
        child.kill()
        child.join()
        cut_short += child.exitcode != 0
        fit(folder, epochs=12, resume=True)
        resumed = dgnn_nb.load_model(folder, "cpu")
        assert resumed.recommend().equals(unbroken.recommend())
        assert pd.read_csv(folder / "history.csv")["loss"].tolist() == pytest.approx(
            unbroken.history["loss"].tolist()
        )
        assert len(contents(folder)) == 4
    assert cut_short >= 5
