"""What every registered model must do."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
import torch

import dgnn_nb
from dgnn_nb.data.dataset import TEST, Dataset, text_index
from dgnn_nb.data.synthetic import planted, toy
from dgnn_nb.training.registry import MODELS, model_class, parse_settings
from dgnn_nb.training.trainer import Training

pytestmark = pytest.mark.parametrize("name", MODELS)

SMALL = replace(planted(users=48, items=64, per_user=9, tastes=4), borrowed=("valid",))
QUICK = {"epochs": 2, "batch_size": 128, "device": "cpu"}


def all_scores(model):
    return model.scorer.all_items(torch.arange(model.run.data.n_users))


@cache
def fitted(name):
    return dgnn_nb.fit(name, SMALL, **QUICK)


def test_finds_planted_tastes(name):
    data = planted(users=120, items=120, tastes=4)
    rate = max(parse_settings(name, {})[1].learning_rate, 0.01)  # a lower one needs more epochs
    model = dgnn_nb.fit(name, data, epochs=25, batch_size=256, learning_rate=rate, device="cpu")
    scores = all_scores(model)
    scores[*data.train.T] = -torch.inf
    best = scores.topk(5).indices
    if name in ("popularity", "recent-popularity"):  # they know no tastes, but find the hits
        assert best.median() < 15
    else:  # chance is 0.25
        assert (best % 4 == torch.arange(120).unsqueeze(1) % 4).float().mean() > 0.6
    alike = model.similar_items(data.items[:60], k=3)
    item, similar = (data.items.get_indexer(alike[x]) for x in ("item", "similar"))
    assert (item % 4 == similar % 4).mean() > 0.6


def test_scores_do_not_depend_on_how_they_are_asked_for(name):
    model, users = fitted(name), torch.tensor([7, 0, 7, 31])
    items = torch.randint(SMALL.n_items, (4, 6), generator=torch.Generator().manual_seed(0))
    everything = all_scores(model)
    assert everything.dtype == torch.float32 and everything.isfinite().all()
    close = {"rtol": 1e-4, "atol": 1e-5}
    torch.testing.assert_close(model.scorer.all_items(users), everything[users], **close)
    torch.testing.assert_close(
        model.scorer.pairs(users, items), everything[users].gather(1, items), **close
    )
    kept = everything.clone()
    everything.zero_()
    assert torch.equal(all_scores(model), kept)


def test_a_saved_and_resumed_run_equals_an_unbroken_one(name, tmp_path):
    dgnn_nb.fit(name, SMALL, out=tmp_path, **QUICK | {"epochs": 1})
    dgnn_nb.fit(name, SMALL, out=tmp_path, resume=True, **QUICK)
    loaded, unbroken = dgnn_nb.load_model(tmp_path, "cpu"), fitted(name)
    assert torch.equal(all_scores(loaded), all_scores(unbroken))
    assert loaded.history["loss"].equals(unbroken.history["loss"])
    assert loaded.evaluate("full", "valid").equals(unbroken.evaluate("full", "valid"))


def test_answers_every_question(name):
    model, user, item = fitted(name), SMALL.users[0], SMALL.items[1]
    lists = model.recommend(k=5)
    assert len(lists) == 5 * SMALL.n_users
    known = SMALL.select("train", "valid")
    seen = set(zip(SMALL.users[known[:, 0]], SMALL.items[known[:, 1]], strict=True))
    assert seen.isdisjoint(zip(lists["user"], lists["item"], strict=True))
    assert np.allclose(model.score(lists)["score"], lists["score"], rtol=1e-4, atol=1e-5)
    for answer in (
        model.recommend_new([item], k=5),
        model.recommend_new(friends=[user], k=5),
        model.audience("category-1", k=5),
        model.similar_items(item, k=5),
    ):
        assert len(answer) == 5 and answer["score"].is_monotonic_decreasing
    weights = model.explain(user, item)["weight"]
    assert len(weights) and np.isfinite(weights).all()


def test_test_pairs_change_nothing(name):
    kept = SMALL.part != TEST
    other = replace(SMALL, pairs=SMALL.pairs[kept], part=SMALL.part[kept], times=SMALL.times[kept])
    assert torch.equal(all_scores(dgnn_nb.fit(name, other, **QUICK)), all_scores(fitted(name)))


def test_awkward_graph(name):
    """One user has every item, one has none, a relation has no fact, and nothing is held out."""
    pairs = np.array([[0, v] for v in range(5)] + [[1, 0], [3, 1]])
    data = replace(toy(), pairs=pairs, part=np.zeros(len(pairs), np.uint8))
    data = replace(
        data, relations=data.relations.insert(0, "idle"), facts=data.facts + np.array([0, 1, 0])
    )
    assert all_scores(dgnn_nb.fit(name, data, **QUICK)).isfinite().all()


def test_runs_on_interactions_alone_or_says_what_is_missing(name):
    data = Dataset("bare", text_index(["a", "b", "c", "d"]), toy().items, toy().pairs, toy().part)
    if model_class(name).needs:
        with pytest.raises(dgnn_nb.InputError, match=r"needs (social ties|item facts)"):
            dgnn_nb.fit(name, data, **QUICK)
    else:
        assert all_scores(dgnn_nb.fit(name, data, **QUICK)).isfinite().all()


def test_settings_are_described_and_apart_from_the_trainer(name):
    fields = model_class(name).Settings.model_fields
    assert not set(fields) & set(Training.model_fields)
    assert all(field.description for field in fields.values())


def questions(model):
    user, item = SMALL.users[0], SMALL.items[1]
    return [
        lambda: model.recommend(k=5),
        lambda: model.recommend([user, "eve"], recent=[item], unknown="popular", diversity=0.3),
        lambda: model.recommend_new([item], [user]),
        lambda: model.similar_items(item),
        lambda: model.audience("category-1"),
        lambda: model.explain(user, item),
        lambda: model.explain(SMALL.users[2], item),
        model.evaluate,
    ]


def same(found, expected):
    for one, other in zip(found, expected, strict=True):
        pd.testing.assert_frame_equal(one, other, rtol=1e-4, atol=1e-5)


def test_a_pickled_model_gives_the_same_answers_from_threads(name):
    expected = [ask() for ask in questions(fitted(name))]
    copy = pickle.loads(pickle.dumps(fitted(name)))  # which has nothing cached
    with ThreadPoolExecutor(4) as pool:
        same(pool.map(lambda ask: ask(), questions(copy) * 2), expected * 2)


def test_the_callers_torch_state_neither_matters_nor_changes(name):
    expected, generator = [ask() for ask in questions(fitted(name))], torch.get_rng_state()
    torch.set_default_dtype(torch.float64)
    try:
        with torch.inference_mode(), torch.autocast("cpu"), torch.device("meta"):
            found = [ask() for ask in questions(dgnn_nb.fit(name, SMALL, **QUICK))]
            assert torch.is_inference_mode_enabled() and torch.is_autocast_enabled("cpu")
            assert torch.get_default_dtype() == torch.float64
    finally:
        torch.set_default_dtype(torch.float32)
    same(found, expected)
    assert torch.equal(torch.get_rng_state(), generator)
    assert not torch.are_deterministic_algorithms_enabled()


def test_keeps_every_rule(name):
    model, user = fitted(name), SMALL.users[0]
    best = model.recommend(user, k=3)["item"]
    assert not model.recommend(user, recent=best)["item"].isin(best).any()
    everything = model.recommend(user, k=SMALL.n_items, include_seen=True)
    assert sorted(everything["item"]) == sorted(SMALL.items)
    varied = model.recommend(user, diversity=0.7)
    assert varied["item"].nunique() == 10 and varied["item"][0] == best[0]
    stranger = model.recommend(["eve", user], unknown="popular", exclude=best[:1])
    assert stranger["user"].tolist() == ["eve"] * 10 + [user] * 10
    assert stranger["item"][:10].equals(model.recommend_new(["zardoz"], exclude=best[:1])["item"])
    assert model.audience(["category-1", "a new director"]).equals(model.audience("category-1"))
    assert model.explain(user, best[0])["kind"][0] == "summary"


def test_the_reasons_for_a_user_with_only_friends_add_up(name):
    data = SMALL.where(SMALL.pairs[:, 0] > 0)
    model, asked = dgnn_nb.fit(name, data, **QUICK | {"epochs": 1}), ("user-0", "item-4")
    table = model.explain(*asked, top=99)
    parts = table[table["detail"].eq("their share of the score") | table["kind"].eq("evidence")]
    score = model.score(pd.DataFrame([asked], columns=["user", "item"]))["score"].item()
    assert parts["weight"].sum() == pytest.approx(score, abs=1e-3, rel=1e-3)


def test_takes_an_update_or_says_that_it_cannot(name):
    model, new = (
        fitted(name),
        pd.DataFrame({"user": ["eve", "user-0"], "item": ["item-1", "zardoz"]}),
    )
    if model.run.selection.optimiser and not model_class(name).inductive:
        with pytest.raises(dgnn_nb.InputError, match="can't be updated"):
            model.update(new)
    else:
        lists = model.update(new).recommend("eve", k=99)
        assert set(lists["item"]) == {*SMALL.items, "zardoz"} - {"item-1"}
