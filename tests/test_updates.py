"""New rows reach a trained model, and give what reading everything at once would."""

from functools import cache

import numpy as np
import pandas as pd
import pytest

import dgnn_nb
from dgnn_nb import InputError
from dgnn_nb.data.logs import shop
from dgnn_nb.data.updates import with_news
from dgnn_nb.models.plus.histories import Clock
from dgnn_nb.models.plus.refresh import refreshed
from dgnn_nb.models.plus.snapshot import take_snapshot

LOG, CATALOGUE = shop()
CATALOGUE = CATALOGUE.assign(
    title="Book " + CATALOGUE["item"].astype(str), price=CATALOGUE["item"] % 30
)
LATER = LOG["time"].max() + pd.Timedelta(hours=1)
QUICK = {"epochs": 2, "lists": 2000, "max_steps": 60, "dim": 16, "device": "cpu"}


@cache
def fitted():
    people = pd.DataFrame({"user": range(200), "city": [f"c{k % 4}" for k in range(200)]})
    data = dgnn_nb.read_dataset(LOG.assign(rating=4), items=CATALOGUE, users=people)
    return dgnn_nb.fit("dgnn-plus", data, **QUICK)


def events(user, items, **more):
    return pd.DataFrame({"user": user, "item": items, "time": LATER} | more)


def named(data, pairs, times=None):
    rows = zip(data.users[pairs[:, 0]], data.items[pairs[:, 1]], strict=True)
    return dict(zip(rows, np.zeros(len(pairs)) if times is None else times, strict=True))


@pytest.mark.parametrize("seed", range(6))
def test_updates_add_up_to_reading_everything_at_once(seed):
    rng, n = np.random.default_rng(seed), 600
    log = pd.DataFrame(
        {"user": rng.integers(np.linspace(5, 40, n)), "item": rng.integers(np.linspace(9, 30, n))}
    )
    log["time"] = pd.Timestamp("2024") + pd.to_timedelta(
        np.arange(n) + rng.integers(200, size=n), "h"
    )
    log = log.assign(rating=rng.choice([1, 2, 3, 4, 5, 5], n), quantity=rng.integers(1, 4, n))
    data = dgnn_nb.read_dataset(log[:400], split="leave-one-out").for_training("valid")
    clock = Clock(data.log.time.max(), 1e5)
    snapshot = take_snapshot(data, clock, 8, 4)
    for batch in log[400:401], log[401:500], log[500:]:
        data, changed = with_news(data, {"interactions": batch})
        snapshot = refreshed(snapshot, data, clock := Clock(data.log.time.max(), 1e5), changed, 8)
    whole = dgnn_nb.read_dataset(log, split="leave-one-out")
    assert named(data, data.pairs, data.times) == named(whole, whole.pairs, whole.times)
    assert named(data, data.dislikes) == named(whole, whole.dislikes)

    expected = take_snapshot(data, clock, 8, 4)
    found, wanted = snapshot.profiles.history, expected.profiles.history
    assert np.array_equal(found.offsets, wanted.offsets) and np.array_equal(
        found.column, wanted.column
    )
    assert found.weight[:, 2:] == pytest.approx(wanted.weight[:, 2:], abs=1e-4)
    assert np.array_equal(snapshot.item_users.offsets, expected.item_users.offsets)
    assert snapshot.items[:, -8:] == pytest.approx(expected.items[:, -8:], abs=1e-3)


def test_the_old_model_is_unchanged_and_the_new_one_is_saved_whole(tmp_path):
    model, before = fitted(), fitted().recommend()
    first = before.query("user == '0'")["item"][:2].tolist()
    newer = model.update(events(["0", "0", "eve", "eve"], [*first, 153, 157]))
    assert model.recommend().equals(before) and "eve" not in model.data.users
    assert not newer.recommend(0)["item"].isin(first).any()
    assert not newer.recommend("eve", k=999)["item"].isin(["153", "157"]).any()
    newer.save(tmp_path)
    assert dgnn_nb.load_model(tmp_path).recommend().equals(newer.recommend())


def test_a_new_item_rises_with_its_first_sales():
    row = pd.DataFrame({"item": ["new"], "title": "The New One", "genre": "B", "price": 7.5})
    listed = fitted().update(items=row)
    sold = listed.update(events(range(1, 120, 4), "new"))
    waiting = range(121, 200, 4)

    def ranks(model):
        return model.recommend(waiting, k=999).query("item == 'new'")["rank"].to_numpy()

    assert (ranks(sold) < ranks(listed)).sum() > 2 * (ranks(sold) > ranks(listed)).sum()


def test_a_changed_row_replaces_the_old_one():
    newer = fitted().update(items=pd.DataFrame({"item": [3], "price": [500], "genre": ["a, z"]}))
    for where in {"price": "400.."}, {"genre": "z"}:
        assert newer.recommend_new(where=where)["item"].tolist() == ["3"]
    assert "3" not in set(newer.recommend_new(k=99, where={"genre": "d"})["item"])
    assert fitted().recommend_new(where={"price": "400.."}).empty


def test_new_users_and_ties_are_heard():
    people = pd.DataFrame({"user": ["eve", "fay"], "city": ["c1", "c2"]})
    ties = pd.DataFrame({"user": ["gus", "gus"], "friend": [3, 7]})
    newer = fitted().update(users=people, social=ties)
    for user, taste in ("eve", 1), ("fay", 2):
        assert (newer.recommend(user, k=3)["item"].astype(int) % 4 == taste).mean() > 0.6
    assert len(newer.data.ties) == 4 and len(newer.recommend("gus")) == 10
    blocked = newer.update(social=ties[:1].assign(trust=-1))
    assert set(blocked.data.users[blocked.data.ties[:, 0]]) == {"gus", "7"}


def test_a_lone_star_is_judged_by_the_first_logs_scale():
    (best,) = fitted().recommend(0, k=1)["item"]
    newer = fitted().update(events([0], [best], rating=1))
    assert len(newer.data.dislikes) == 1
    assert best not in set(newer.recommend(0, k=999, include_seen=True)["item"])


def test_rows_with_no_time_come_last_in_their_order():
    newer = fitted().update(pd.DataFrame({"user": "eve", "item": [150, 3, 77]}))
    history, eve = newer.scorer.snapshot.profiles.history, newer.data.users.get_loc("eve")
    assert newer.data.items[history.column[history.offsets[eve] :]].tolist() == ["77", "3", "150"]


def test_an_item_named_like_a_category_stays_apart_from_it():
    shelves = pd.DataFrame({"item": range(160), "category": np.arange(160) % 4 + 500})
    model = dgnn_nb.fit("rp3beta", dgnn_nb.read_dataset(LOG, categories=shelves))
    newer = model.update(events([0], [501]), items=pd.DataFrame({"item": [501], "category": [501]}))
    assert len(newer.recommend_new(k=99, where={"category": 501})) == 41
    facts = newer.data.facts
    assert (facts[:, 2] >= newer.data.n_items).all() and len(set(facts[:, 2])) == 4


def test_a_large_update_takes_a_new_snapshot_and_an_empty_one_changes_nothing():
    assert fitted().update(LOG[:0]).recommend().equals(fitted().recommend())
    newer = fitted().update(LOG.assign(user=LOG["user"] + 1000))
    assert newer.scorer.snapshot.pairs == len(newer.data.pairs) == 2 * len(fitted().data.pairs)


def test_a_separate_test_file_stays_held_out():
    data = dgnn_nb.load_dataset("demo")
    (user, item), model = data.select("test")[0], dgnn_nb.fit("rp3beta", data)
    newer = model.update(pd.DataFrame({"user": [data.users[user]], "item": [data.items[item]]}))
    assert newer.evaluate()["pairs"].item() == model.evaluate()["pairs"].item() - 1
    assert len(newer.data.train) == len(data.train) + 1


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ({"interactions": pd.DataFrame({"user": [1], "item": [2], "time": [7]})}, "must be dates"),
        ({"interactions": "missing.csv"}, "missing.csv"),
        ({"items": pd.DataFrame({"item": [1], "price": ["dear"]})}, "must hold a number"),
    ],
)
def test_a_mistake_names_its_cause(tables, message):
    with pytest.raises(InputError, match=message):
        fitted().update(**tables)


@pytest.mark.parametrize("given", [False, True])
@pytest.mark.parametrize(
    ("form", "wrong"), [("%d/%m/%Y", "04/13/2031"), ("%m/%d/%Y", "13/04/2031")]
)
def test_later_dates_are_read_in_the_order_of_the_first(form, wrong, given):
    first = LOG.assign(time=LOG["time"].dt.strftime(form))
    data, day = dgnn_nb.read_dataset(first, date_format=form * given), pd.Timestamp("2031-04-03")
    for time in day.strftime(form), "2031-04-03", day:
        newer, _ = with_news(data, {"interactions": events([1], [2], time=time)})
        assert newer.log.time[-1] == day.timestamp()
    with pytest.raises(InputError, match="can't be read as a date"):
        with_news(data, {"interactions": events([1], [2], time=wrong)})
