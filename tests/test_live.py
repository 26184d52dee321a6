"""What a live site asks of the default model: similar items, visits, rules and reasons."""

import re
from functools import cache

import numpy as np
import pandas as pd
import pytest
import torch

import dgnn_nb
from dgnn_nb.data.marketplace import TASTES, marketplace
from dgnn_nb.data.synthetic import planted
from dgnn_nb.models.plus.traits import attribute_lists

QUICK = {"epochs": 3, "lists": 3000, "max_steps": 60, "validation_users": 200, "device": "cpu"}
LOG = marketplace(30_000)["interactions"]
CATALOGUE = pd.DataFrame({"item": range(1600)}).assign(
    title=lambda x: "Film " + x["item"].astype(str),
    genre=lambda x: "g" + (x["item"] % 5).astype(str),
)


@cache
def fitted(dated=True):
    log = LOG if dated else LOG.drop(columns="time")
    data = dgnn_nb.read_dataset(log, items=CATALOGUE)
    return dgnn_nb.fit("dgnn-plus", data, dim=64, **QUICK)


def taste(ids):
    return np.asarray(ids).astype(int) % TASTES


def history(user):
    return LOG.loc[LOG["user"] == user, "item"].tolist()


def test_similar_items_and_exported_vectors_are_level_with_the_baselines():
    model, items = fitted(), [str(k) for k in range(400)]

    def share(model):
        lists = model.similar_items(items, k=5)
        return (taste(lists["item"]) == taste(lists["similar"])).mean()

    best = max(share(dgnn_nb.fit(name, model.data)) for name in ("ease", "rp3beta"))
    vectors = model.embeddings()
    unit = torch.nn.functional.normalize(torch.tensor(vectors.to_numpy()))
    nearest = (unit[vectors.index.get_indexer(items)] @ unit.T).topk(6).indices[:, 1:]
    by_vectors = (taste(vectors.index)[nearest] == taste(items)[:, None]).mean()
    assert min(share(model), by_vectors) >= best > 0.5


@pytest.mark.parametrize("dated", [True, False])
def test_the_last_clicks_weigh_most(dated):
    def later_share(first, last):
        clicks = [first, first + 50, first + 100, last, last + 50, last + 100]
        lists = fitted(dated).recommend_new(clicks, candidates=range(150, 1500), k=100)
        scores = lists.groupby(taste(lists["item"]))["score"].max()
        return scores[last] - scores[first]

    gaps = [later_share(a, a + 7) + later_share(a + 7, a) for a in range(10, 30)]
    assert np.mean(gaps) > 0 and np.mean(np.array(gaps) != 0) == 1


@pytest.mark.parametrize("dated", [True, False])
def test_a_known_history_given_as_a_visit_yields_that_users_list(dated):
    counts = LOG.groupby("user")["item"].agg(["size", "nunique"])
    users = counts.index[(counts["size"] == counts["nunique"]) & (counts["size"] > 2)]
    for user in users[:: len(users) // 25]:  # a repeat would make a pair stronger than a click
        known, new = fitted(dated).recommend(user), fitted(dated).recommend_new(history(user))
        pd.testing.assert_frame_equal(new, known.drop(columns="user"), atol=1e-3)


def test_fresh_clicks_move_a_known_users_list():
    model, users, clicks = fitted(), list(range(1000, 1040, 2)), [7, 57, 107, 157]
    before, after = model.recommend(users), model.recommend(users, recent=clicks)
    assert (taste(after["item"]) == 7).mean() > (taste(before["item"]) == 7).mean() + 0.1
    mixed = model.recommend(users[:2], recent={users[1]: clicks})
    pd.testing.assert_frame_equal(mixed, pd.concat([before[:10], after[10:20]]), atol=1e-4)


def test_include_seen_offers_a_staple_again_and_never_a_dislike():
    staples = pd.concat([LOG[:6000], LOG[:6000].assign(item=2000 + LOG["user"] % 7)]).assign(
        rating=5
    )
    returned = pd.DataFrame({"user": [0], "item": [2000], "time": LOG["time"].max(), "rating": 1})
    model = dgnn_nb.fit(
        "dgnn-plus", dgnn_nb.read_dataset(pd.concat([staples, returned])), dim=16, **QUICK
    )
    lists = model.recommend(range(1, 30), k=1, include_seen=True)
    assert (lists["item"].astype(int) == 2000 + lists["user"].astype(int) % 7).mean() > 0.9
    assert "2000" not in set(model.recommend(0, k=9999, include_seen=True)["item"])


def test_diversity_widens_a_list():
    def tastes(diversity):
        lists = fitted().recommend(range(100), diversity=diversity)
        return lists.assign(taste=taste(lists["item"])).groupby("user")["taste"].nunique().mean()

    assert tastes(0) + 1 < tastes(0.6) <= tastes(1) + 0.5


def test_rules_hold_for_a_stranger_and_for_similar_items():
    model = fitted()
    (best,) = model.recommend("eve", k=1, unknown="popular")["item"]
    assert LOG["item"].value_counts().index.get_loc(int(best)) < 10
    banned = pd.DataFrame({"user": ["eve"], "item": [best]})
    lists = (
        model.recommend(["eve", "fay"], unknown="popular", exclude=banned)
        .groupby("user")["item"]
        .agg(set)
    )
    assert best in lists["fay"] - lists["eve"]
    alike = model.similar_items(3, where={"genre": "g1"}, exclude=torch.tensor([1, 6]), titles=True)
    assert len(alike) == 10 and (alike["similar"].astype(int) % 5 == 1).all()
    assert not alike["similar"].isin(["1", "6"]).any()
    assert alike["title"].equals("Film " + alike["similar"])


def test_blocks_make_up_the_whole_table():
    blocks = list(fitted().recommend_in_blocks(range(900), k=1500, candidates=range(5)))
    assert len(blocks) > 1
    whole = fitted().recommend(range(900), candidates=range(5))
    pd.testing.assert_frame_equal(pd.concat(blocks, ignore_index=True), whole, atol=1e-4)


def test_the_items_in_the_sentence_are_those_that_matter_most():
    """The items are taken out by leaving them out of a visit."""
    model, wins = fitted(), []
    for user in range(300, 330):
        (item,) = model.recommend(user, k=1)["item"]
        own = list(dict.fromkeys(history(user)[::-1]))[::-1]
        sentence = model.explain(user, item)["detail"][0]
        named = [int(x) for x in re.findall(r"Film (\d+)", sentence)]
        assert sentence.startswith("Because you chose Film ") and set(named) <= set(own)

        def without(dropped, own=own, item=item):
            return model.recommend_new([x for x in own if x not in dropped], candidates=[item])[
                "score"
            ].item()

        others = [x for x in own if x not in named]
        rivals = [without(others[k : k + len(named)]) for k in range(len(others) - len(named) + 1)]
        wins += [without(named) < x for x in rivals]
    assert len(wins) > 100 and np.mean(wins) > 0.9


def test_the_sentence_counts_friends_who_chose_the_item():
    data = planted()
    model, own = dgnn_nb.fit("dgnn-plus", data, dim=16, **QUICK), data.select("train", "valid")
    counted = []
    for row in model.recommend(data.users[:30], k=1).itertuples():
        friends = data.ties[data.ties[:, 0] == data.users.get_loc(row.user), 1]
        chose = np.isin(own[own[:, 1] == data.items.get_loc(row.item), 0], friends).sum()
        said = re.search(r"(\d+) friends? chose it", model.explain(row.user, row.item)["detail"][0])
        counted.append(int(said[1]) if said else 0)
        assert counted[-1] <= chose
    assert max(counted) >= 2


def test_the_picture_has_titles_and_an_axis_for_each_quantity():
    figure = fitted().draw_explanation(300, fitted().recommend(300)["item"][0])
    evidence, items = figure.axes
    assert "Because you chose Film" in figure.get_suptitle()
    assert evidence.get_xlabel() and items.get_xlabel() and evidence.get_xlim() != items.get_xlim()
    assert all(label.get_text().startswith("Film ") for label in items.get_yticklabels())


def test_evaluate_says_how_much_of_a_test_file_it_scored():
    train, test = LOG[:3000], LOG[3000:6000].drop_duplicates(["user", "item"])
    row = dgnn_nb.fit("popularity", dgnn_nb.read_dataset(train, test=test)).evaluate().iloc[0]
    known = test["user"].isin(train["user"]) & test["item"].isin(train["item"])
    again = len(test.merge(train[["user", "item"]].drop_duplicates()))
    assert (row["pairs"], row["unscored"]) == (known.sum() - again, (~known).sum())


@cache
def shelf():
    more = {"year": 1990 + CATALOGUE["item"] % 30, "in_stock": CATALOGUE["item"] % 2 == 0}
    items = CATALOGUE.assign(title=CATALOGUE["title"] + " g1 story", **more)
    items.loc[items["item"] % 7 > 0, "title"] = "Film " + items["item"].astype(str)
    return dgnn_nb.fit("rp3beta", dgnn_nb.read_dataset(LOG, items=items))


@pytest.mark.parametrize(
    "where",
    [
        *({name: "g1"} for name in ("genre!", "!genre", "-genre", "genre~")),
        *({name: "2015"} for name in ("year>", "year<", "year >=")),
        *({"year": value} for value in (">2015", "!=2015", "1992..1990")),
        *({"title": value} for value in ("-story", "!story", "10..20")),
    ],
    ids=str,
)
def test_an_operator_in_a_filter_is_refused_and_never_dropped(where):
    with pytest.raises(dgnn_nb.InputError, match=r"has no operators|lower end"):
        shelf().recommend("1", where=where)


@pytest.mark.parametrize("yes", [True, "yes", 1, "Y", "TRUE"])
def test_a_flag_means_the_same_however_it_is_spelt(yes):
    restocked = shelf().update(items=pd.DataFrame({"item": [1], "in_stock": [yes]}))
    for where in {"in_stock": True}, {"in_stock": yes}:
        found = restocked.recommend_new(candidates=["0", "1", "3"], where=where)
        assert set(found["item"]) == {"0", "1"}


def test_an_audience_takes_a_category_in_any_case_before_a_word_of_a_title():
    assert shelf().audience("G1").equals(shelf().audience("genre:g1"))
    assert not shelf().audience("G1").equals(shelf().audience("title:g1"))


@pytest.mark.parametrize("top", [2, 5])
def test_an_explanation_shows_what_its_sentence_names_and_adds_up(top):
    model, rng = fitted(), np.random.default_rng(0)
    for user, item in zip(model.data.users[:30], rng.choice(model.data.items, 30), strict=True):
        table = model.explain(user, item, top)
        own = table[table["kind"] == "item"]
        assert set(re.findall(r"Film \d+", table["detail"][0])) <= set(own["title"])
        parts = table.loc[table["kind"] == "evidence", "weight"]
        assert parts.sum() == pytest.approx(table["weight"][0], abs=1e-3)
    chosen = model.explain("1", history(1)[0])
    assert chosen["detail"][0].endswith("You have chosen it before.")
    assert str(history(1)[0]) not in set(chosen.loc[chosen["kind"] == "item", "id"])


def test_a_new_item_is_like_those_that_share_its_attributes():
    new = pd.DataFrame({"item": ["new"], "title": "New", "genre": "g3"})
    found = fitted().update(items=new).similar_items("new", k=5)["similar"]
    assert (found.astype(int) % 5 == 3).all()


def test_an_item_that_was_only_disliked_takes_no_place_of_a_new_one():
    flops = pd.DataFrame({"user": 1, "item": range(2000, 2020), "rating": 1})
    items = pd.DataFrame({"item": [*flops["item"], *LOG["item"].unique(), 3000, 3001]})
    items["genre"] = "g" + (items["item"] % 2).astype(str)
    log = pd.concat([LOG[["user", "item"]].assign(rating=5), flops])
    data = dgnn_nb.read_dataset(log, items=items)
    degree = np.bincount(data.pairs[:, 1], minlength=data.n_items)
    lists = attribute_lists(data, degree, degree.astype(float))[1]
    firsts = [x[:50] for x in np.split(lists.column, lists.offsets[1:-1])]
    assert not np.isin(data.dislikes[:, 1], np.concatenate(firsts)).any()
    assert len(data.dislikes) == 20 and (degree[np.concatenate(firsts)] == 0).any()
