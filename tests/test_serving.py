"""The questions that a fitted model answers, with their right values."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
import torch

import dgnn_nb
from dgnn_nb import InputError
from dgnn_nb.data.synthetic import planted

DEMO = planted(users=120, items=120, tastes=4)
LIKES = pd.DataFrame({"user": DEMO.users[DEMO.pairs[:, 0]], "item": DEMO.items[DEMO.pairs[:, 1]]})


@cache
def fitted(name="dgnn"):
    ties = pd.DataFrame(
        {"user": DEMO.users[DEMO.ties[:, 0]], "friend": DEMO.users[DEMO.ties[:, 1]]}
    )
    ties.loc[len(ties)], ties.loc[len(ties) + 1] = ["lurker", "user-1"], ["lurker", "user-5"]
    genres = pd.DataFrame({"item": DEMO.items, "category": [f"g{v % 4}" for v in range(120)]})
    return dgnn_nb.fit(name, dgnn_nb.read_dataset(LIKES, ties, genres), epochs=20, device="cpu")


def share_of_taste(ids, taste):
    return np.mean([int(name.split("-")[1]) % 4 == taste for name in ids])


@pytest.mark.parametrize("options", [{}, {"hold_out_test": True}, {"split": "ratio"}])
def test_nothing_is_lost_to_the_split_or_recommended_twice(options):
    model = dgnn_nb.fit("popularity", dgnn_nb.read_dataset(LIKES, **options))
    lists = model.recommend(k=1000)
    assert lists.merge(LIKES).empty
    assert len(lists) == 120 * LIKES["item"].nunique() - len(LIKES)
    assert lists["score"].tolist() == LIKES["item"].value_counts()[lists["item"]].tolist()
    assert model.evaluate()["split"].item() == ("test" if "hold_out_test" in options else "valid")


def test_validation_is_scored_by_the_model_that_has_not_seen_it():
    model = fitted()
    assert model.evaluate()["NDCG@10"].item() == model.history["NDCG@10"].max()
    assert len(model.run.refit.history) == model.run.selection.best_epoch


def test_lists_agree_with_each_other_and_with_scores():
    model = fitted()
    everyone, some = model.recommend(k=8), model.recommend(["lurker", "user-7"], k=3)
    assert list(some.columns) == ["user", "rank", "item", "score"]
    assert some["user"].tolist() == ["lurker"] * 3 + ["user-7"] * 3
    assert len(some.merge(everyone, on=["user", "rank", "item"])) == 6
    assert np.allclose(model.score(everyone)["score"], everyone["score"], atol=1e-5)


def test_exclusions_and_candidates(tmp_path):
    model = fitted()
    a, b, c, d = model.recommend("user-0", k=4)["item"]
    seen = LIKES["item"][0]

    def items(**options):
        return model.recommend("user-0", k=2, **options)["item"].tolist()

    assert items(exclude=[a, "unheard of"]) == [b, c]
    assert items(exclude=pd.DataFrame({"user": ["user-0", "user-1"], "item": [b, a]})) == [a, c]
    assert items(candidates=[d, seen, b]) == [b, d]
    assert items(candidates=[d, b], exclude=b) == [d]
    assert items(candidates=[]) == []
    assert items(exclude=["discontinued"]) == [a, b]
    with pytest.raises(InputError, match="columns named user and item"):
        items(exclude=pd.DataFrame({"shopper": ["user-1"], "item": [a]}))
    for text in (
        f"{a}\n{c}\n",
        f"Banned\n\nitem,why,\n{a},old,\n{c},,\n",
        f"user-0,{a}\nuser-0,{c}\nuser-1,{b}\n",
    ):
        (tmp_path / "list.csv").write_text(text)
        assert items(exclude=tmp_path / "list.csv") == [b, d]
        assert items(exclude=str(tmp_path / "list.csv")) == [b, d]


STARS = LIKES.assign(rating=np.resize([5, 4, 1], len(LIKES)))


@cache
def shop():
    n = np.arange(120)
    items = pd.DataFrame({"item": DEMO.items, "price": n, "title": [f"Part {v % 9}" for v in n]})
    items["genres"] = [f"g{v % 4}|h{v % 3}" for v in n]
    users = pd.DataFrame({"user": DEMO.users, "plan": np.where(n % 2, "paid", "free")})
    data = dgnn_nb.read_dataset(STARS, items=items, users=users)
    return dgnn_nb.fit("dgnn", data, epochs=2, device="cpu")


@pytest.mark.parametrize(
    ("where", "fits"),
    [
        ({"genre": "g1"}, lambda v: v % 4 == 1),
        ({"Genres": ["G1", "h0"]}, lambda v: v % 4 == 1 or v % 3 == 0),
        ({"genre": "g1", "price": (None, 41)}, lambda v: v % 4 == 1 and v <= 41),
        ({"price": ["10..12", 50]}, lambda v: v in (10, 11, 12, 50)),
        ({"title": "part 7"}, lambda v: v % 9 == 7),
        ({"price": "500.."}, lambda v: False),
        ({"genre": []}, lambda v: False),
    ],
)
def test_where_filters_every_list_and_keeps_its_order(where, fits):
    for ask, column in (
        (lambda **x: shop().recommend("user-1", **x), "item"),
        (lambda **x: shop().recommend_new(["item-1"], **x), "item"),
        (lambda **x: shop().similar_items("item-1", **x), "similar"),
    ):
        wanted = [item for item in ask(k=120)[column] if fits(int(item[5:]))]
        assert ask(k=5, where=where)[column].tolist() == wanted[:5]


def test_where_on_users_and_on_facts():
    paying = shop().audience("g2", k=30, where={"plan": "paid"})["user"]
    assert len(paying) == 30 and all(int(user[5:]) % 2 for user in paying)
    assert share_of_taste(fitted().recommend("user-0", where={"genre": "g3"})["item"], 3) == 1
    lists = dgnn_nb.fit("popularity", DEMO).recommend("user-0", where={"category": "category-3"})
    assert share_of_taste(lists["item"], 3) == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"where": {"colour": "red"}}, "Unknown item attribute 'colour'"),
        ({"where": {"genre": "jazz"}}, "Nothing has the genre 'jazz'"),
        ({"where": {"title": "part zebra"}}, "Nothing has the title"),
        ({"where": {"price": "cheap"}}, "'cheap' is not a number"),
        ({"where": {"price": None}}, "needs a value"),
        ({"where": "genre=g1"}, "must be a dict"),
        ({"exclude": "banned.csv"}, "banned.csv does not exist"),
        ({"exclude": {"genre": "g1"}}, "use `where`"),
    ],
)
def test_a_filter_that_cannot_be_applied_is_an_error(options, message):
    with pytest.raises(InputError, match=message):
        shop().recommend("user-1", **options)


@pytest.mark.parametrize("min_rating", [None, 5])
def test_a_dislike_is_never_recommended(min_rating):
    stars = STARS.assign(rating=STARS["rating"].where(STARS["user"] != "user-0", 1))
    model = dgnn_nb.fit("popularity", dgnn_nb.read_dataset(stars, min_rating=min_rating))
    lists = model.recommend(k=1000)
    assert lists.merge(stars).empty and len(lists) == 120 * stars["item"].nunique() - len(stars)


def test_full_ranking_hides_dislikes_as_the_lists_do():
    hits = pd.DataFrame({"user": np.repeat(range(3), 9), "item": [*range(9)] * 3, "rating": 5})
    picky = pd.DataFrame({"user": 9, "item": range(11), "rating": [1] * 9 + [5, 5]})
    data = dgnn_nb.read_dataset(pd.concat([hits, picky]))
    data = replace(data, part=(data.pairs[:, 1] == data.items.get_loc("10")).astype(np.uint8))
    assert dgnn_nb.fit("popularity", data).evaluate()["NDCG@5"].item() == 1


@pytest.mark.parametrize(
    "known",
    [
        {"items": ["item-1", "item-5"]},
        {"friends": ["user-1", "user-5"]},
        {"items": "item-1", "friends": "user-5"},
    ],
)
def test_a_new_user_gets_their_taste(known):
    items = fitted().recommend_new(**known)["item"]
    assert share_of_taste(items, 1) >= 0.8
    assert "items" not in known or "item-1" not in set(items)


def test_a_user_with_friends_alone_is_served_from_them():
    assert share_of_taste(fitted().recommend("lurker")["item"], 1) >= 0.8
    assert set(fitted().explain("lurker", "item-1")["id"][1:]) == {"user-1", "user-5"}


def test_a_new_item_finds_its_audience():
    assert share_of_taste(fitted().audience("g2")["user"], 2) >= 0.8


def test_similar_items_and_embeddings():
    model = fitted()
    similar = model.similar_items("item-3")["similar"]
    assert share_of_taste(similar, 3) >= 0.8 and "item-3" not in set(similar)
    best = model.recommend("user-2", k=1).iloc[0]
    dot = model.embeddings("user").loc["user-2"] @ model.embeddings("item").loc[best["item"]]
    assert dot == pytest.approx(best["score"], abs=1e-5)


def test_an_influence_is_the_slope_of_the_score():
    """Turn up one edge, and one memory unit, and watch the score."""
    model = dgnn_nb.fit("dgnn", DEMO, epochs=3, device="cpu").model.double()
    reasons, step = model.explain(0, 8, DEMO), 1e-6

    def slope():
        with torch.no_grad():
            return (model.scorer().all_items(torch.tensor([0]))[0, 8].item() - base) / step

    base = model.scorer().all_items(torch.tensor([0]))[0, 8].item()
    edge = next(r for r in reasons if r.kind == "item")
    share = 1 / ((DEMO.train[:, 0] == 0).sum() + (DEMO.ties[:, 0] == 0).sum())

    def louder(pool, inputs, pooled):
        return pooled.index_add(0, torch.tensor([0]), step * share * inputs[0][[edge.row]])

    with model.pools["item_to_user"].register_forward_hook(louder):
        assert slope() == pytest.approx(edge.weight, rel=1e-3)

    unit = next(r for r in reasons if r.detail == "layer 2, self")
    model.network.layers[1].memory["self"].units.data[unit.row] *= 1 + step
    assert slope() == pytest.approx(unit.weight, rel=1e-3)


def test_an_explanation_names_real_neighbours():
    table = fitted().explain("user-0", "item-8", top=99).groupby("kind")["id"].agg(set)
    assert table["item"] == set(LIKES.query("user == 'user-0'")["item"])
    assert table["friend"] == set(DEMO.users[DEMO.ties[DEMO.ties[:, 0] == 0, 1]])
    assert table["relation"] == {"g0"} and table["memory unit"] == set("01234567")


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda m: m.recommend("nobody"), "Unknown user 'nobody'"),
        (lambda m: m.recommend(k=0), "k must be"),
        (lambda m: m.recommend(candidates=["x"]), "Unknown item 'x'"),
        (lambda m: m.recommend("user-0", diversity=2), "from 0 to 1"),
        (lambda m: m.recommend("user-0", unknown="skip"), "'error' or 'popular'"),
        (lambda m: m.recommend("user-0", titles=True), "no titles"),
        (lambda m: m.recommend(recent=["item-1"]), "Name the user"),
        (lambda m: m.recommend("user-0", recent={"user-1": ["item-1"]}), "not among the users"),
        (lambda m: m.audience("jazz"), "Unknown category or entity 'jazz'"),
        (lambda m: m.evaluate("exact"), "Unknown protocol"),
        (lambda m: m.evaluate(split="test"), "no test pairs"),
    ],
)
def test_a_mistake_names_its_cause(ask, message):
    with pytest.raises(InputError, match=message):
        ask(fitted())
