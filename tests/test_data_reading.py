"""From tables to a data set: ids, side data, splits, and what the test file may not touch."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from dgnn_nb.common.errors import InputError
from dgnn_nb.data.dataset import TEST, checksum, pack, unpack
from dgnn_nb.data.reading import read_dataset


def table(header, *rows):
    return pd.DataFrame([row.split() for row in rows], columns=header.split())


def named(data, *splits):
    return sorted((data.users[u], data.items[i]) for u, i in data.select(*splits))


def facts(data):
    nodes = [*data.items, *data.entities]
    return sorted((nodes[h], data.relations[r], nodes[t]) for h, r, t in data.facts)


def random_tables(seed):
    rng = np.random.default_rng(seed)

    def draw(n, **sizes):
        return pd.DataFrame({name: rng.integers(size, size=n) for name, size in sizes.items()})

    return {
        "interactions": draw(80, user=20, item=12, **({"time": 9} if seed % 2 else {})),
        "social": draw(30, user=25, friend=25),
        "categories": draw(15, item=15, category=4),
        "triples": draw(30, head=25, relation=3, tail=25),
    }, draw(40, user=30, item=20)


SALES = table("user item", "ana 1", "ana 2", "ben 2", "ben 3")


def test_ids_are_not_retyped(tmp_path):
    ids = ["007", "7", "NA", "1e3", "Zoë"]
    path = tmp_path / "ids.csv"
    path.write_text("user,item\n" + "".join(f"{i},{i}\n" for i in ids), "utf-8")
    data = read_dataset(path)
    assert data.users.tolist() == data.items.tolist() == ids and data.name == "ids"


def test_repeated_rows_are_one_interaction_at_the_latest_time(capsys):
    data = read_dataset(table("user item time", "a x 9", "a y 5", "a x 1"))
    assert named(data, "train") == [("a", "y")] and named(data, "valid") == [("a", "x")]
    assert "merged 1 repeated row" in capsys.readouterr().err


def test_items_and_entities_are_not_mixed():
    triples = table("head relation tail", *(f"1 is e{k}" for k in range(10)), "e0 made 3")
    data = read_dataset(SALES, triples=triples, item_relations=["made"])
    assert (data.n_items, len(data.entities)) == (3, 10)
    assert data.facts[-1].tolist() == [3, 1, 2]


def test_a_category_is_never_an_item():
    categories = table("item category", "1 3", "2 category:3", "4 4", "3 toys")
    data = read_dataset(SALES, categories=categories, triples=table("a b c", "1 sequel 3"))
    assert data.items.tolist() == ["1", "2", "3", "4"]
    assert data.items.append(data.entities).is_unique and len(data.entities) == 4
    assert ("1", "sequel", "3") in facts(data) and ("3", "category", "toys") in facts(data)


def test_side_tables_add_users_items_and_titles(capsys):
    social = table("user friend", "cy ana", "ana cy", "ben ben")
    catalogue = pd.DataFrame({"sku": [1, 9], "title": ["Alien", None], "genre": ["sf", None]})
    data = read_dataset(SALES, social, catalogue)
    assert data.users.tolist() == ["ana", "ben", "cy"] and data.ties.tolist() == [[0, 2], [2, 0]]
    assert data.titles.tolist() == ["Alien", "2", "3", "9"]
    assert facts(data) == [("1", "category", "sf")]
    notes = capsys.readouterr().err
    for note in "added 1 user", "added 1 item", "dropped 1 tie", "merged 1 repeated or reversed":
        assert note in notes


def test_lookalike_ids_stay_apart_with_a_warning(capsys):
    data = read_dataset(SALES, table("user friend", "ana BEN"))
    assert data.n_users == 3 and "'ben' and 'BEN'" in capsys.readouterr().err


def test_a_crawl_with_its_categories_in_the_same_file(tmp_path):
    rating, trust = tmp_path / "rating.txt", tmp_path / "trust.txt"
    rows = [[1, 1, 2, 5, 1, 300], [1, 2, 2, 4, 1, 100], [1, 3, 1, 1, 1, 400], [2, 2, 2, 5, 1, 200]]
    np.savetxt(rating, rows, "%15.7e", newline="\r\n")
    np.savetxt(trust, [[2, 1]])
    columns = {"category": 2, "rating": 3, "time": 5}
    data = read_dataset(rating, trust, rating, columns=columns, min_rating=4)
    assert named(data, "train") == [("1", "2"), ("2", "2")] and named(data, "valid") == [("1", "1")]
    assert [tail for *_, tail in facts(data)] == ["category:2", "category:2", "category:1"]
    assert data.ties.tolist() == [[0, 1], [1, 0]]
    with pytest.raises(InputError, match="item and category need a column each"):
        read_dataset(rating, categories=rating)


def test_a_chosen_name_carries_over_to_side_tables_that_have_it():
    sales = SALES.set_axis(["kunde", "ware"], axis=1)
    data = read_dataset(
        sales,
        table("since user friend", "2020 ana ben"),
        table("shelf ware art", "a 1 toys"),
        columns={"user": "kunde", "item": "ware", "categories.category": "art"},
    )
    assert len(data.ties) == 2 and facts(data) == [("1", "category", "toys")]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"split": "ration"}, "Did you mean 'ratio'"),
        ({"valid_ratio": 0.2}, "no effect"),
        ({"split": "ratio", "valid_ratio": 1}, "under 1"),
        ({"test": SALES, "hold_out_test": True}, "not both"),
        ({"min_rating": 3}, "no rating column"),
        ({"seed": -1}, "seed"),
        ({"columns": {"usr": 0}}, "Did you mean 'user'"),
        ({"columns": {"friend": 0}}, "no social table"),
        ({"social": table("user friend", "x y")}, "names no user"),
        ({"categories": table("item category", "1.0 a")}, "such as '1.0', and they have '1'"),
        ({"social": "nowhere.csv"}, "nowhere.csv does not exist"),
        ({"social": [("ana", "ben")]}, "DataFrame or a path"),
    ],
)
def test_a_mistake_gets_its_cause(options, cause):
    with pytest.raises(InputError, match=cause):
        read_dataset(SALES, **options)


@pytest.mark.parametrize("split", ["leave-one-out", "ratio"])
def test_users_with_one_item_all_train(split):
    data = read_dataset(table("user item", "a x", "b y", "c z"), split=split, hold_out_test=True)
    assert len(data.train) == 3 and data.borrowed == ("valid", "test")


def test_ratios_are_met():
    sales = pd.DataFrame({"user": np.arange(6000) // 6, "item": np.arange(6000) % 6})
    data = read_dataset(sales, split="ratio", valid_ratio=0.15, hold_out_test=True, test_ratio=0.25)
    assert np.bincount(data.part) / 6000 == pytest.approx([0.6, 0.15, 0.25], abs=0.01)


@pytest.mark.parametrize("seed", range(8))
def test_a_data_set_is_sound_and_loses_nothing(seed):
    tables, _ = random_tables(seed)
    split = "ratio" if seed % 4 > 1 else "leave-one-out"
    data = read_dataset(**tables, split=split, hold_out_test=seed > 3, seed=seed)
    given = tables["interactions"][["user", "item"]].astype(str).itertuples(index=False, name=None)
    assert named(data.for_training(*data.borrowed), "train") == sorted(set(given))
    assert set(data.train[:, 0]) == set(data.pairs[:, 0])
    ties = set(map(tuple, data.ties))
    assert ties == {(b, a) for a, b in ties if a != b} and len(ties) == len(data.ties)
    assert data.items.append(data.entities).is_unique and data.facts.max() < data.n_entities
    assert checksum(unpack(pack(data))) == checksum(data)
    if data.times is not None:
        for user in set(data.pairs[:, 0]):
            own = data.pairs[:, 0] == user
            by_split = data.times[own][np.lexsort((data.times[own], data.part[own]))]
            assert (np.diff(by_split) >= 0).all()


@pytest.mark.parametrize("seed", range(6))
def test_nothing_but_the_test_rows_depends_on_the_test_table(seed):
    tables, test = random_tables(seed)
    without, data = read_dataset(**tables), read_dataset(**tables, test=test)
    keep = data.part != TEST
    times = None if data.times is None else data.times[keep]
    rest = replace(data, pairs=data.pairs[keep], part=data.part[keep], times=times)
    assert checksum(rest) == checksum(without) and data.borrowed == ("valid",)
    rows = set(test.astype(str).itertuples(index=False, name=None))
    usable = {(u, i) for u, i in rows if u in data.users and i in data.items}
    assert named(data, "test") == sorted(usable - set(named(data, "train", "valid"))) != []
