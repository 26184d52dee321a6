"""Splits by time and backtests: nothing after a cut is seen, and nobody is dropped."""

import json
import sys

import numpy as np
import pandas as pd
import pytest

import dgnn_nb
from dgnn_nb import InputError, backtest, fit, read_dataset
from dgnn_nb.cli.main import main
from dgnn_nb.data.dataset import checksum
from dgnn_nb.data.logs import shop
from dgnn_nb.data.past import as_of
from dgnn_nb.studies import records
from dgnn_nb.studies.backtests import run_backtest, windows_of
from dgnn_nb.studies.study import Study
from dgnn_nb.studies.windows import first_lists, repeat_lists

CUT = pd.Timestamp("2024-06-01")
LOG, CATALOGUE = shop(users=80, items=60, events=1500)
LOG["rating"] = np.random.default_rng(0).choice([1, 4, 5], len(LOG), p=[0.1, 0.4, 0.5])
LOG["type"] = np.random.default_rng(1).choice(["view", "purchase", "impression"], len(LOG))
SIDE = {
    "items": CATALOGUE[::2],
    "users": pd.DataFrame({"user": range(0, 90, 3), "town": ["x", "y"] * 15}),
    "social": pd.DataFrame({"user": range(0, 40, 2), "friend": range(50, 90, 2)}),
    "triples": pd.DataFrame({"head": range(70), "relation": "maker", "tail": ["p", "q"] * 35}),
}
DATA = read_dataset(LOG, **SIDE)


def other_future(cut, seed):
    "The log, with its rows from `cut` on removed, or replaced by others that come first in it."
    rng, n = np.random.default_rng(seed), 300 * seed
    later = {
        "user": rng.integers(100, size=n),
        "item": rng.integers(80, size=n),
        "time": cut + pd.to_timedelta(np.arange(n), unit="h"),
        "rating": rng.choice([1, 5], n),
        "type": rng.choice(["refund", "purchase", "click"], n),
    }
    return pd.concat([pd.DataFrame(later), LOG[LOG["time"] < cut]], ignore_index=True)


@pytest.mark.parametrize("name", ["dgnn-plus", "ridge-trend", "recent-popularity", "rp3beta"])
def test_events_after_a_cut_change_no_list_made_at_it(name):
    def lists(log):
        past = as_of(read_dataset(log, **SIDE), CUT.timestamp())
        model = fit(name, past, epochs=2, device="cpu")
        everyone = pd.Index([str(user) for user in range(100)])
        return pd.concat([first_lists(model, everyone), repeat_lists(model, past.users)])

    true = lists(LOG)
    assert true["user"].nunique() == 100
    assert all(lists(other_future(CUT, seed)).equals(true) for seed in (0, 1))


@pytest.mark.parametrize("seed", range(4))
def test_the_past_is_the_same_data_whatever_follows(seed):
    cut = CUT - pd.Timedelta(days=20 * seed)
    other = read_dataset(other_future(cut, seed), **SIDE)
    assert checksum(as_of(other, cut.timestamp())) == checksum(as_of(DATA, cut.timestamp()))


def test_a_category_in_the_log_does_not_announce_its_item():
    log = LOG.assign(category=np.where(LOG["item"] % 2, "odd", "even"))
    past = as_of(read_dataset(log, categories=log), CUT.timestamp())
    early = set(log["item"][log["time"] < CUT].astype(str))
    assert set(past.items) == early and len(early) < log["item"].nunique()
    assert sorted(past.entities) == ["even", "odd"] and len(past.facts) == len(early)


def test_a_dated_log_is_split_by_time_and_training_sees_nothing_later():
    data = read_dataset(LOG, valid_ratio=0.2, hold_out_test=True, test_ratio=0.15)
    assert np.allclose(np.bincount(data.part) / len(data.part), [0.65, 0.2, 0.15], atol=0.02)
    seconds = (LOG["time"] - pd.Timestamp(0)).dt.total_seconds()
    for extra, cut in zip([(), ("valid",), data.borrowed], [*data.cuts, np.inf], strict=True):
        seen, true = data.for_training(*extra), read_dataset(LOG[seconds < cut])
        assert len(seen.events.time) == (seconds < cut).sum() and not seen.cuts
        assert np.array_equal(seen.times, true.times)
        for field in "pairs", "dislikes":
            ours, theirs = getattr(seen, field), getattr(true, field)
            assert seen.users[ours[:, 0]].equals(true.users[theirs[:, 0]])
            assert seen.items[ours[:, 1]].equals(true.items[theirs[:, 1]])
    assert np.array_equal(data.train, data.for_training().pairs)


def test_only_users_with_a_history_are_scored_and_the_cuts_are_saved(tmp_path):
    data = read_dataset(LOG, split="time", valid_ratio=0.2)
    later, known = set(data.pairs[data.part == 1, 0]), set(data.train[:, 0])
    model = fit("recent-popularity", data, out=tmp_path)
    assert later - known and model.evaluate()["users"].item() == len(later & known)
    loaded = dgnn_nb.load_model(tmp_path)
    assert checksum(loaded.data) == checksum(data) and loaded.data.cuts == data.cuts
    assert loaded.evaluate().equals(model.evaluate())


def test_a_test_table_is_scored_whole_beside_a_cut():
    last = LOG.groupby("user")["time"].min().idxmax()
    test = pd.DataFrame({"user": [last], "item": [0]})
    data = read_dataset(LOG, test=test, split="time", valid_ratio=0.2)
    assert len(data.select("test")) == 1 and len(data.for_training("valid").events.time) == len(LOG)


def test_compare_and_tune_take_a_split_by_time(tmp_path):
    data = read_dataset(LOG, split="time", hold_out_test=True)
    assert dgnn_nb.compare(data, ["ridge-trend"], 1, 2, tmp_path)["full Recall@20"].item() > 0.3


@pytest.mark.parametrize(
    ("log", "cause"),
    [
        (LOG.assign(time=CUT), "1 distinct time"),
        (LOG.assign(user=LOG["time"].dt.day_of_year), "user.s. return after the cut"),
    ],
)
def test_a_log_that_cannot_be_cut(log, cause):
    assert checksum(read_dataset(log)) == checksum(read_dataset(log, split="leave-one-out"))
    with pytest.raises(InputError, match=cause):
        read_dataset(log, split="time")


def test_the_table_agrees_with_a_plain_count_from_the_lists(tmp_path):
    log, cuts, scores = LOG[["user", "item", "time"]], [CUT - pd.Timedelta(days=40), CUT], {}
    for cut in cuts:
        early, later = log[log["time"] < cut], log[(log["time"] - cut).dt.days.between(0, 19)]
        model = fit("ridge-trend", read_dataset(early))
        for user, chosen in later.groupby("user")["item"].agg(set).items():
            own = set(early["item"][early["user"] == user])
            listed = model.recommend(user) if own else model.recommend_new()
            cases = {"returning users" if own else "new users": (chosen - own, listed)}
            cases["new items"] = chosen - set(early["item"]), listed
            if own:
                scored = model.score(pd.DataFrame({"user": user, "item": list(own)}))
                cases["repeat choices"] = chosen & own, scored.nlargest(10, "score")
            for group, (wanted, ranked) in cases.items():
                gain = 1 / np.log2(np.arange(2, 12))
                hits = gain[: len(ranked)] @ ranked["item"].astype(int).isin(wanted)
                scores.setdefault(group, []).extend(
                    [hits / gain[: len(wanted)].sum()] if wanted else []
                )
    table = backtest(read_dataset(log), "ridge-trend", 20, cuts=cuts, out=tmp_path)
    for group, row in table.xs("ridge-trend", level="model").iterrows():
        assert row["users"] == len(scores[group]) > 0
        assert row["NDCG@10"] == pytest.approx(np.mean(scores[group]), abs=1e-5)


def test_records_are_reused_and_redrawn(tmp_path, monkeypatch):
    first = backtest(DATA, ["popularity"], folds=2, seeds=2, out=tmp_path)
    stored = [json.loads(path.read_text()) for path in tmp_path.glob("records/*")]
    assert len(stored) == 4 and {x["data_checksum"] for x in stored} == {checksum(DATA)}
    assert records.code_of("popularity", True) in {x["code"] for x in stored} - {
        records.code_of("popularity")
    }
    monkeypatch.setattr(records, "new_run", None)
    assert backtest(DATA, ["popularity"], folds=2, out=tmp_path).equals(first)
    study, windows = Study(tmp_path, "again", redraw=True), windows_of(DATA, 14, 2, None)
    redrawn = run_backtest(study, DATA, ["popularity", "ease"], windows, 1)
    assert redrawn.loc[first.index].equals(first) and "not run" in study.path(".md").read_text()


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (dgnn_nb.load_dataset("demo"), {}, "needs a time column with dates"),
        (DATA, {"days": 0}, "days must be"),
        (DATA, {"folds": 1.5}, "folds must be"),
        (DATA, {"days": 90}, "Nothing precedes"),
        (DATA, {"cuts": "01/02/2024"}, "must be a date"),
        (DATA, {"cuts": "2030-01-01"}, "Nobody chose"),
        (DATA, {"models": ["ease", "eas"]}, "Did you mean 'ease'"),
    ],
)
def test_mistakes_surface_before_any_training(data, options, message, tmp_path):
    with pytest.raises(InputError, match=message):
        backtest(data, out=tmp_path, **options)
    assert not list(tmp_path.iterdir())


def test_the_command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    LOG.to_csv("$sales$.csv", index=False)
    line = "dgnn backtest --interactions $sales$.csv --model ease --cuts 2024-06-01 --days 7"
    monkeypatch.setattr(sys, "argv", line.split())
    with pytest.raises(SystemExit) as ended:
        main()
    assert not ended.value.code and "returning users,recent-popularity" in capsys.readouterr().out
    (folder,) = (tmp_path / "out/backtest").iterdir()
    assert "7 days from each of 2024-06-01." in (folder / "backtest.md").read_text()
    assert (folder / "backtest.png").exists()
