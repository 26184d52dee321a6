"""What the default model promises beyond the contract of all models, on planted answers."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
import torch

import dgnn_nb
from dgnn_nb.data.synthetic import planted
from dgnn_nb.models.plus import evidence, replay, tallies
from dgnn_nb.models.plus.snapshot import take_snapshot

START, DAY = pd.Timestamp("2024-01-01"), pd.Timedelta(days=1)
QUICK = {"epochs": 3, "lists": 3000, "dim": 16, "max_steps": 60, "device": "cpu"}


def fit(events, **tables):
    return dgnn_nb.fit("dgnn-plus", dgnn_nb.read_dataset(events, **tables), **QUICK)


def numbers(lists, column="item"):
    return lists[column].str.extract(r"(\d+)$")[0].astype(int).to_numpy()


@cache
def tastes():
    return dgnn_nb.fit("dgnn-plus", planted(users=400, items=2000, tastes=8), **QUICK)


def shop(seed=0, n=12_000):
    """Item k is launched on day k, and sells for about ten days."""
    rng = np.random.default_rng(seed)
    day = rng.uniform(0, 200, n)
    item = (day - rng.exponential(10, n)).clip(0).astype(int)
    return pd.DataFrame(
        {"user": rng.integers(600, size=n), "item": item, "time": START + day * DAY}
    )


@pytest.mark.parametrize("seed", range(3))
def test_a_replay_sees_no_event_after_its_cut(seed):
    rng = np.random.default_rng(seed)
    log = shop(seed, 3000).assign(
        rating=rng.integers(1, 6, 3000), quantity=rng.integers(1, 9, 3000)
    )
    data = dgnn_nb.read_dataset(log).for_training("valid")
    clock, events = replay.clock_of(data), data.events
    later = events.time >= clock.now - clock.horizon
    other = events._replace(
        pairs=np.where(later[:, None], rng.permutation(events.pairs), events.pairs),
        verdict=np.where(later, -events.verdict, events.verdict),
        weight=np.where(later, 99, events.weight),
        rating=np.where(later, 5, events.rating),
    )

    def seen(events):
        fold = next(replay.by_date(replace(data, events=events), clock, np.random.default_rng(0)))
        snapshot = take_snapshot(fold.known, fold.clock, neighbours=16, dim=8)
        return fold, evidence.gather(snapshot, np.arange(50), 20, np.zeros((50, 1)))

    (fold, expected), (changed, found) = seen(events), seen(other)
    torch.testing.assert_close(found, expected, rtol=0, atol=0)
    assert not np.array_equal(fold.targets, changed.targets)


@pytest.mark.parametrize("stray", [0, 30_000], ids=["clean", "one date a century late"])
def test_it_follows_the_trend(stray):
    log = shop()
    log.loc[0, "time"] += stray * DAY
    model = fit(log)
    assert np.median(numbers(model.recommend(k=5))) > 185
    assert np.median(numbers(model.recommend_new(k=5))) > 185


def test_it_learns_what_comes_next_and_hears_a_visitors_order():
    """Everyone walks round one ring of items, so only order tells the next from the one before."""
    user, step = np.divmod(np.arange(400 * 7), 7)
    ring = pd.DataFrame({"user": user, "item": (user + step) % 40, "time": step})
    model, blind = fit(ring), fit(ring.drop(columns="time"))
    assert model.history["NDCG@5"].max() > 0.95 > blind.history["NDCG@5"].max()
    assert model.recommend_new([5, 6, 20, 21], k=1)["item"].item() == "22"
    assert model.recommend_new([20, 21, 5, 6], k=1)["item"].item() == "7"


def test_the_order_of_a_file_with_coarse_times_is_not_learned():
    """Pure noise, sorted by item, with one date a user. Chance is a recall of about 0.1."""
    pairs = np.argwhere(np.random.default_rng(0).random((300, 200)) < 0.05)
    table = pd.DataFrame(pairs, columns=["user", "item"]).assign(time=pairs[:, 0] % 7)
    assert 0.04 < fit(table).evaluate()["Recall@20"].item() < 0.2


def test_it_learns_which_items_come_again():
    log = shop(n=6000)
    staple = log.assign(item=1000 + log["user"] % 50, time=log["time"] + DAY / 2)
    model = fit(pd.concat([log, staple]))
    own = pd.concat([log, staple])[["user", "item"]].drop_duplicates()
    best = model.score(own).sort_values("score").groupby("user").tail(1)
    assert (numbers(best) >= 1000).mean() > 0.9


def test_a_dislike_counts_against_its_neighbours():
    """Users like one half of their group, and say so by disliking items of the other half."""
    rng, user = np.random.default_rng(0), np.repeat(np.arange(800), 6)
    side, disliked = user % 2, np.tile([False] * 3 + [True] * 3, 800)
    item = np.where(disliked, 1 - side, side) + 2 * rng.integers(30, size=len(user))
    log = pd.DataFrame({"user": user, "item": item, "rating": np.where(disliked, 1, 5)})
    critics = pd.DataFrame({"user": np.repeat(["a", "b"], 4), "item": [0, 2, 4, 6, 1, 3, 5, 7]})
    lists = fit(pd.concat([log, critics.assign(rating=1)])).recommend(["a", "b"], k=10)
    assert (numbers(lists) % 2 == np.repeat([1, 0], 10)).mean() > 0.9


def test_a_heavy_weight_counts_for_more():
    rng, user = np.random.default_rng(0), np.repeat(np.arange(600), 10)
    loved = np.tile([True] * 5 + [False] * 5, 600)
    group = np.where(loved, user % 10, rng.integers(10, size=len(user)))
    log = pd.DataFrame({"user": user, "item": group + 10 * rng.integers(20, size=len(user))})
    probes = pd.DataFrame({"user": list("aaaabbbb"), "item": [1, 11, 2, 12] * 2})
    plays = [*np.where(loved, 50, 1), 50, 50, 1, 1, 1, 1, 50, 50]
    lists = fit(pd.concat([log, probes]).assign(quantity=plays)).recommend(["a", "b"], k=5)
    assert (numbers(lists) % 10 == np.repeat([1, 2], 5)).mean() >= 0.8


def test_attributes_alone_place_a_new_item_and_a_new_user():
    rng, user = np.random.default_rng(0), np.repeat(np.arange(600), 6)
    log = pd.DataFrame({"user": user, "item": user % 20 + 20 * rng.integers(10, size=len(user))})
    items = pd.DataFrame({"item": range(220), "genre": [f"g{k % 20}" for k in range(220)]})
    users = pd.DataFrame({"user": range(620), "city": [f"c{k % 20}" for k in range(620)]})
    model = fit(log, items=items, users=users)
    lists = model.recommend(range(20), k=10)
    assert (numbers(lists) == 200 + numbers(lists, "user")).sum() >= 18
    lists = model.recommend(range(600, 620), k=5)
    assert (numbers(lists) % 20 == numbers(lists, "user") % 20).mean() > 0.9


def test_a_shortlist_keeps_what_ranking_everything_would_put_first():
    model = tastes()
    everything = model.recommend(k=10, candidates=model.data.items)
    assert len(model.recommend(k=10).merge(everything, on=["user", "item"])) > 0.97 * len(
        everything
    )


@pytest.mark.parametrize("narrow", [0, 5000], ids=["from shortlists", "scored directly"])
def test_filters_and_long_lists_are_filled(narrow, monkeypatch):
    monkeypatch.setattr("dgnn_nb.serving.shortlists.NARROW", narrow)
    model, users = tastes(), ["user-0", "user-1"]
    rare = model.data.items[-30:]
    for rule in {"candidates": rare, "exclude": rare[:5]}, {"exclude": model.data.items[:-25]}:
        lists = model.recommend(users, k=20, **rule)
        assert len(lists) == 40 and lists["item"].isin(rare[5:]).all()
        assert not lists.duplicated(["user", "item"]).any()
    assert len(model.recommend(users, k=1000).drop_duplicates(["user", "item"])) == 2000
    best = model.recommend(users, k=3)
    assert (
        model.recommend(users, k=3, exclude=best[["user", "item"]])
        .merge(best, on=["user", "item"])
        .empty
    )


def test_scores_of_single_pairs_are_those_of_the_whole_table():
    scorer, generator = tastes().scorer, torch.Generator().manual_seed(0)
    users, items = (torch.randint(n, (500,), generator=generator) for n in (20, 2000))
    expected = scorer.all_items(torch.arange(20))[users, items]
    torch.testing.assert_close(scorer.pairs(users, items.unsqueeze(1))[:, 0], expected)


def test_similar_items_share_a_taste():
    lists = tastes().similar_items([f"item-{k}" for k in range(80)], k=5)
    assert (numbers(lists, "similar") % 8 == numbers(lists) % 8).mean() > 0.9


def test_an_explanation_adds_up_and_names_what_matters():
    model = tastes()
    (best,) = model.recommend("user-1", k=1).itertuples()
    table = model.explain(best.user, best.item, top=100)
    assert set(table["kind"]) == {"summary", "evidence", "friend", "item"}
    assert table.query("kind == 'evidence'")["weight"].sum() == pytest.approx(best.score, abs=1e-4)


def test_threads_change_no_answer():
    model, before = tastes(), torch.get_num_threads()
    expected = model.recommend(k=5)
    try:
        torch.set_num_threads(3)
        with ThreadPoolExecutor(3) as pool:
            for lists in pool.map(lambda _: model.recommend(k=5), range(3)):
                pd.testing.assert_frame_equal(lists, expected, atol=1e-4)
    finally:
        torch.set_num_threads(before)


def test_a_hub_does_not_widen_a_walk():
    def reached(n):
        """Everyone has item 0, and one item of their own."""
        pairs = np.c_[np.tile(np.arange(n), 2), np.r_[np.zeros(n, int), 1 + np.arange(n)]]
        data = dgnn_nb.read_dataset(pd.DataFrame(pairs, columns=["user", "item"]))
        snapshot = take_snapshot(data.for_training("valid"), None, neighbours=128, dim=2)
        return (evidence.gather(snapshot, np.array([0]), n, np.zeros((1, 0)))[0] >= 0).sum()

    assert 128 < reached(1000) < 600 and 128 < reached(20_000) < 600


@pytest.mark.parametrize("seed", range(5))
def test_best_sorts_to_within_its_grades(seed):
    rng, tally = np.random.default_rng(seed), tallies.new_tally(300, 1)
    tally.node[0], tally.keys[1:] = 300, rng.lognormal(0, 1.5, 300) * (rng.random(300) < 0.8)
    found = tally.keys[tally.top[tallies.best(tally, 40)]]
    assert found == pytest.approx(np.sort(tally.keys)[::-1][:40], rel=0.035)


@pytest.mark.parametrize(("user", "item"), [(400, 0), (-1, 0), (0, 2000), (0, -2)])
def test_a_walk_refuses_a_row_that_does_not_exist(user, item):
    with pytest.raises(IndexError):
        evidence.gather(tastes().scorer.snapshot, np.array([user]), 0, np.array([[item]]))


def test_no_question_scores_the_whole_catalogue(monkeypatch):
    model, scored, forward = tastes(), [], type(tastes().model.ranker).forward
    monkeypatch.setattr(
        type(model.model.ranker),
        "forward",
        lambda self, x: scored.append(len(x)) or forward(self, x),
    )
    items = model.data.items
    for most, ask in [
        (300, lambda: model.recommend("user-0")),
        (20, lambda: model.recommend("user-0", candidates=items[-20:])),
        (30, lambda: model.recommend("user-0", exclude=items[30:])),
        (450, lambda: model.recommend("user-0", exclude=items[:900])),
        (300, lambda: model.recommend("user-0", recent=["item-1"], diversity=0.5)),
        (450, lambda: model.recommend_new(["item-1"])),
        (450, lambda: model.similar_items("item-1")),
    ]:
        scored.clear()
        assert len(ask()) == 10 and 0 < sum(scored) <= most


def test_full_ranking_scores_the_lists_that_are_returned():
    model, data = tastes(), tastes().data
    test = data.select("test")
    held = pd.DataFrame({"user": data.users[test[:, 0]], "item": data.items[test[:, 1]]})
    found = len(model.recommend(k=20).merge(held)) / len(held)
    assert found > 0.05 and model.evaluate("full")["HR@20"].item() == pytest.approx(found)


def test_training_can_reach_every_user():
    data = planted(users=500).for_training()
    fold = next(replay.by_user(replace(data, times=None), rng := np.random.default_rng(0)))
    snapshot = take_snapshot(fold.known, None, neighbours=8, dim=4)
    assert sum(len(x.counts) for x in replay.examples(snapshot, fold, 10**6, 60, rng)) > 490
