"""A company's tables as they are exported: each gives the right reading, or a message."""

import bz2
import io
import lzma
import zipfile
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from dgnn_nb import InputError, load_dataset, read_dataset
from dgnn_nb.data.dataset import checksum, pack, unpack
from dgnn_nb.data.events import before


@pytest.fixture
def file(tmp_path):
    def write(content, name=None):
        path = tmp_path / (name or f"{len(list(tmp_path.iterdir()))}.csv")
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


def named(data, pairs=None):
    pairs = data.pairs if pairs is None else pairs
    return sorted(f"{data.users[u]} {data.items[i]}" for u, i in pairs)


def facts(data):
    nodes = [*data.items, *data.entities]
    return sorted(f"{nodes[h]} {data.relations[r]} {nodes[t]}" for h, r, t in data.facts)


def log(**columns):
    """One user's events, on the items a, b, c and so on unless they are given."""
    n = len(next(iter(columns.values())))
    return pd.DataFrame({"user": "u", "item": list("abcdefgh"[:n])} | columns)


def seconds(*dates):
    return [pd.Timestamp(date).timestamp() for date in dates]


SALES = pd.DataFrame({"user": ["u1", "u1", "u2", "u3"], "item": ["1", "7", "2", "7"]})


# Times


@pytest.mark.parametrize("name", ["order_date", "InvoiceDate", "rated_at", "Zeitpunkt"])
@pytest.mark.parametrize(
    "times",
    [
        ["2024-03-01", "2023-12-28", "2024-01-15"],
        ["3/1/2024 0:00", "12/28/2023 0:00", "1/15/2024 0:00"],
        ["01.03.24", "28.12.23", "15.01.24"],
        ["2024/03/01", "2023/12/28", "2024/01/15"],
        ["01-MAR-24", "28-DEC-23", "15-JAN-24"],
        ["Mar 1, 2024", "Dec 28, 2023", "Jan 15, 2024"],
        ["2024-03-01 00:00:00 UTC", "2023-12-28 00:00:00 UTC", "2024-01-15 00:00:00 UTC"],
        ["2024-02-29 19:00 EST", "2023-12-27 16:00 PST", "2024-01-14 20:00 EDT"],
        [20240301, 20231228, 20240115],
        [1709251200, 1703721600, 1705276800],
        [1709251200000, 1703721600, 1705276800000000],
    ],
    ids=lambda times: str(times[0]),
)
def test_the_only_column_of_dates_is_the_time(file, name, times, capsys):
    table = log(order_id=[1700000003, 1700000002, 1700000001], **{name: times})
    data = read_dataset(file(table.to_csv(index=False)))
    assert data.dated and data.times.tolist() == seconds("2024-03-01", "2023-12-28", "2024-01-15")
    assert named(data, data.select("valid")) == ["u a"]
    assert f"time from {name!r}. Not used: 'order_id'." in capsys.readouterr().err


def test_two_columns_of_dates_need_a_choice():
    table = log(ordered=["2024-01-01", "2024-01-05"], shipped=["2024-01-09", "2024-01-06"])
    with pytest.raises(InputError, match="'ordered', 'shipped' could be the time"):
        read_dataset(table)
    assert read_dataset(table, columns={"time": "shipped"}).times.argmax() == 0
    assert read_dataset(table, columns={"time": None}).times is None


def test_a_date_and_a_time_of_day_are_one_time():
    data = read_dataset(log(Date=["1/15/2024", "1/15/2024"], Time=["1:30 PM", "9:00 AM"]))
    assert data.times.tolist() == seconds("2024-01-15 13:30", "2024-01-15 09:00")


def test_numbers_that_only_order_are_kept_as_an_order(capsys):
    data = read_dataset(log(time=[3, 1, 2]))
    assert data.times.tolist() == [3, 1, 2] and not data.dated
    assert "is an order" in capsys.readouterr().err


def test_a_spreadsheets_day_numbers_are_dates():
    assert read_dataset(log(date=[45306, 45306.5])).times.tolist() == seconds(
        "2024-01-15", "2024-01-15 12:00"
    )


def test_years_of_two_digits_ask_for_the_format():
    table = log(date=["23-12-28", "24-01-15", "24-02-01"])
    with pytest.raises(InputError, match=r"'23-12-28' may start with .* date_format"):
        read_dataset(table)
    data = read_dataset(table, date_format="%y-%m-%d")
    assert data.times.tolist() == seconds("2023-12-28", "2024-01-15", "2024-02-01")


def test_dates_in_doubt_are_an_order_if_every_reading_agrees():
    data = read_dataset(log(date=["01/03/2024", "01/02/2024"]))
    assert data.times[0] > data.times[1] and not data.dated


@pytest.mark.parametrize("odd", ["9999-12-31", "31/12/9999", "2024-02-30", "soon"])
def test_a_time_that_is_none_is_refused_with_its_row(file, odd):
    with pytest.raises(InputError, match=f"row 4: the time '{odd}'"):
        read_dataset(file(f"user,item,sold\nu,a,2024-01-15\nu,b,2024-01-16\nu,c,{odd}\n"))


# Headers and shapes


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("Artikel,Kunde\n10,1\n11,1\n", "no user column. It has 'Artikel', 'Kunde'.*`columns`"),
        ("Artikel,Kunde\nhut,ana\nrock,ben\n", "heading or data.*`columns`"),
        ("guest,hobbit\nu1,b10\nu2,b11\n", "'guest', 'hobbit'.*give it a header"),
        ("user,item,note\nu,a,\n,,x\n", "row 3: the (user|item) is blank"),
        ("user,item,note\n" + "u,a,\n" * 300_000 + ",,x\n", "row 300002: the (user|item) is blank"),
        ("0 5 6 7\n1 5 8\n2 9\n", "one line for each user"),
        ("0 5 6 7\n1 5 8 9\n", "one line for each user"),
        ("0,1,0,1\n1,0,0,1\n1,1,0,0\n", "one line for each user"),
        ("ana,0,1,0\nben,1,0,1\n", "one line for each user"),
        ("user,alien,clue\nana,0,1\nben,1,1\n", "no item column"),
        ("user,10,11\nana,0,1\nben,1,1\n", "no item column"),
        (",alien,clue\nana,0,1\nben,1,1\n", "no user column"),
        ("0,1\nana,alien\nben,clue\n", "row 1: can't tell whether '0 1'"),
        ("0,1\n3,10\n0,11\n", "row 1: can't tell whether '0 1'"),
        ("0\t1\t2\n3\t10\t5\n3\t11\t4\n", "row 1: can't tell whether '0 1 2'"),
        ("1,10,1\n1,11,0\n2,10,1\n", "column 2 may mark dislikes"),
        ("user,item\nu,1.23457E+12\n", "lost digits"),
        ("user,item\n\\N,a\n", "row 2: the user is blank"),
        ("user,item\nНура,a\n".encode("cp1251"), "row 2: the user .* is not UTF-8"),
    ],
    ids=lambda value: repr(value[:25]),
)
def test_what_would_be_misread_is_refused(file, content, cause):
    with pytest.raises(InputError, match=cause):
        read_dataset(file(content))


def test_the_option_that_a_message_names_settles_it(file):
    names, places = {"user": "Kunde", "item": "Artikel"}, {"user": 0, "item": 1}
    assert named(read_dataset(file("Artikel,Kunde\nhut,ana\n"), columns=names)) == ["ana hut"]
    assert named(read_dataset(file("0,1\n3,10\n"), columns=places)) == ["0 1", "3 10"]
    assert named(read_dataset(file("1,10,1\n1,11,0\n"), columns={"rating": 2})) == ["1 10"]


# Formats

TABLE = pd.DataFrame(
    {"user": ["Zoë", "Zoë", "NA"], "item": ["007", "7", "7"], "rating": [4.5, 1, 5]}
).assign(day=["2024-01-15", "2024-01-16", "2024-01-16"])
CSV = TABLE.to_csv(index=False)


def zipped(**files):
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return content.getvalue()


def workbook(**sheets):
    with pd.ExcelWriter(content := io.BytesIO(), engine="xlsxwriter") as book:
        for name, table in sheets.items():
            table.to_excel(book, sheet_name=name, index=False, startrow=2)
            book.sheets[name].write(0, 0, "Exported today")
    return content.getvalue()


TYPED = TABLE.assign(item=["007", 7, 7], day=pd.to_datetime(TABLE["day"]))
FORMATS = {
    "xlsx": workbook(sales=TYPED),
    "xlsx with notes": workbook(about=pd.DataFrame({"by": ["ops"]}), sales=TYPED),
    "zip": zipped(**{"a.csv": CSV, "__MACOSX/._a.csv": "x"}),
    "bz2": bz2.compress(CSV.encode()),
    "xz": lzma.compress(CSV.encode()),
    "zstd": pa.compress(CSV.encode(), "zstd", asbytes=True),
    "json lines": TABLE.to_json(orient="records", lines=True, force_ascii=False),
    "json": TABLE.to_json(orient="records", indent=2),
    "windows-1252": CSV.encode("cp1252"),
    "double colons": CSV.replace(",", "::"),
    "a rule": CSV.replace("\n", "\n----,----,------,---\n", 1) + "\n(3 rows affected)\n",
    "stars in words": CSV.replace("4.5", "4.5 stars").replace("5.0", "5/5"),
    "a total": CSV + "Total,,10.5,\n",
    "accents apart": CSV.replace("Zoë,7", "Zoe\u0308,7"),
}


@pytest.mark.parametrize("form", FORMATS)
def test_every_format_gives_the_same_data(file, form):
    assert checksum(read_dataset(file(FORMATS[form]))) == checksum(read_dataset(TABLE))


def test_windows_1252_is_noticed_however_late(file):
    text = "user,item\n" + "ana,alien\n" * 300_000 + "Zoë,€5\n"
    assert named(read_dataset(file(text.encode("cp1252")))) == ["Zoë €5", "ana alien"]


def test_folders_of_parts(tmp_path):
    pq.write_to_dataset(pa.table(TABLE), tmp_path / "parquet", ["day"])
    (tmp_path / "csv").mkdir()
    for k, part in enumerate([TABLE[:1], TABLE[1:]]):
        part.to_csv(tmp_path / f"csv/part-0000{k}.csv.gz", index=False)
    for folder in tmp_path / "parquet", tmp_path / "csv":
        (folder / "_SUCCESS").touch()
        assert checksum(read_dataset(folder)) == checksum(read_dataset(TABLE))


def test_no_file_or_sheet_is_left_out_silently(file):
    with pytest.raises(InputError, match="holds 2 files"):
        read_dataset(file(zipped(jan=CSV, feb=CSV)))
    with pytest.raises(InputError, match="2 sheets"):
        read_dataset(file(workbook(jan=TABLE, feb=TABLE)))


def test_decimal_ids_are_whole_numbers(file):
    ids = pa.array([Decimal(1), Decimal(0), Decimal(10**27 + 1)], pa.decimal128(38, 10))
    pq.write_table(table := pa.table({"user": ids, "item": ids}), path := file(""))
    for source in path, table.to_pandas(), file(table.to_pandas().to_csv()):
        assert read_dataset(source).users.tolist() == ["1", "0", str(10**27 + 1)]


@pytest.mark.parametrize("seed", range(4))
def test_a_damaged_file_is_read_or_refused_and_never_a_crash(file, seed):
    rng, outcomes = np.random.default_rng(seed), set()
    table, whole = [
        ("interactions", b"user,item,rating,date\na,x,5,2024-01-02\nb,y,1,2024-01-03\n"),
        ("interactions", b"u1 1\nu2 2\n"),
        ("items", b"item,title,tags,price\n1,a b,x|y,1.5\n2,c,y,2\n"),
        ("social", b"user,friends\nu1,u2;u3\n"),
    ][seed]
    for _ in range(40):
        content = bytearray(whole)
        for at in rng.integers(len(whole), size=2):
            content[at : at + rng.integers(4)] = [rng.choice(list(b'",\n\t []{-./#e9\xe9'))]
        try:
            outcomes.add(bool(read_dataset(**{"interactions": SALES, table: file(bytes(content))})))
        except InputError as error:
            outcomes.add(".csv" not in str(error))
    assert outcomes == {True, False}


# Dislikes and weights


@pytest.mark.parametrize(
    ("column", "values"),
    [
        ("rating", [1, 1, -1]),
        ("label", [1, 1, 0]),
        ("liked", [True, True, False]),
        ("feedback", ["Like", "thumbs up", "dislike"]),
        ("rating", [5, 3, 1]),
        ("Book-Rating", [10, 6, 5]),
        ("stars", [5, 3, 2.5]),
        ("score", [95, 60, 20]),
        ("rating", [9.5, 0.5, -8]),
        ("rating", [4, None, 2]),
        ("Quantity", [6, 1, -1]),
        ("event_type", ["view", "purchase", "Thumbs Down"]),
    ],
)
def test_a_dislike_is_no_like(file, column, values):
    table = log(**{column: values})
    for source in table, file(table.to_csv(index=False)):
        data = read_dataset(source)
        assert named(data) == ["u a", "u b"] and named(data, data.dislikes) == ["u c"]
        assert len(data.events.pairs) == 3
    tested = read_dataset(
        pd.concat([table, table[:1].assign(user="v", item="z")]), test=table.assign(user="v")
    )
    assert named(tested, tested.select("test")) == ["v a", "v b"]


def test_the_later_rating_stands():
    table = log(item=list("aabbcc"), rating=[1, 5, 5, 1, 1, None], time=[2, 1, 2, 1, 1, 2])
    data = read_dataset(table)
    assert named(data) == ["u b"] and named(data, data.dislikes) == ["u a", "u c"]
    assert named(earlier := before(data, 2)) == ["u a"] and len(earlier.dislikes) == 2
    assert named(read_dataset(table.drop(columns="time"))) == ["u a"]


def test_min_rating_moves_the_line():
    data = read_dataset(log(rating=[5, 3, None]), min_rating=4)
    assert named(data) == ["u a"] and named(data, data.dislikes) == ["u b"]
    assert len(read_dataset(log(rating=[5, 1]), min_rating=0).pairs) == 2
    assert len(read_dataset(log(rating=[5, 1]), columns={"rating": None}).pairs) == 2


@pytest.mark.parametrize("column", ["rating", "plays"])
def test_a_play_count_is_a_weight(column):
    data = read_dataset(log(**{column: [1, 2, 1411, 3, 0]}))
    assert len(data.pairs) == 4 and not len(data.dislikes) and data.events.rating is None
    assert data.events.weight.tolist() == [1, 2, 1411, 3, 0]


def test_small_counts_or_harsh_stars_need_a_choice():
    table = pd.DataFrame({"user": range(50), "item": 1, "rating": [1] * 45 + [2, 2, 3, 4, 5]})
    with pytest.raises(InputError, match=r"min_rating.*weight"):
        read_dataset(table)
    assert len(read_dataset(table, columns={"weight": "rating"}).pairs) == 50


def test_every_event_is_kept():
    table = log(item=list("aab"), event=["view", "buy", "view"], qty=[1, 3, 2], time=[1, 5, 2])
    data = read_dataset(table)
    events = data.events
    assert data.event_types[events.type].tolist() == ["view", "buy", "view"]
    assert events.weight.tolist() == [1, 3, 2] and events.time.tolist() == [1, 5, 2]
    assert named(data) == ["u a", "u b"] and named(data, data.select("valid")) == ["u a"]


@pytest.mark.parametrize("seed", range(8))
def test_random_logs_against_a_row_by_row_reading(seed):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        rng.integers([12, 10, 30], size=(200, 3)), columns=["user", "item", "time"]
    )
    table["rating"] = rng.choice([1, 2, 3, 4, 5, 5, np.nan], 200)
    data = read_dataset(table, hold_out_test=True, split="ratio" if seed % 2 else "leave-one-out")
    for cut in 10, 30:
        liked = {}
        for user, item, _, rating in (
            table[table["time"] < cut].sort_values("time", kind="stable").itertuples(index=False)
        ):
            pair = f"{user} {item}"
            liked[pair] = liked.get(pair, True) if np.isnan(rating) else rating >= 3
        then = before(data, cut)
        assert named(then) == sorted(pair for pair in liked if liked[pair])
        assert named(then, then.dislikes) == sorted(pair for pair in liked if not liked[pair])
    assert named(data) == named(then) and len(data.events.pairs) == 200

    held = set(named(data, data.select("valid", "test")))
    kept = [f"{u} {i}" not in held for u, i in zip(table["user"], table["item"], strict=True)]
    seen = data.for_training().events
    assert held and held.isdisjoint(named(data, seen.pairs))
    assert seen.time.tolist() == table["time"][kept].tolist()
    assert checksum(unpack(pack(data))) == checksum(data) != checksum(read_dataset(table[1:]))


# Ties


@pytest.mark.parametrize(
    "ties",
    [
        "user,friend,trust\nu1,u2,1\nu1,u3,1\nu2,u3,-1\n",
        "source,target,weight\nu1,u2,1\nu1,u3,0.5\nu2,u3,1\nu3,u2,-4\n",
        "user,friend,status\nu1,u2,accepted\nu1,u3,accepted\nu2,u3,Blocked\n",
        "user,friend,sign\nu1,u2,1\nu1,u3,1\nu2,u3,−1\nu2,u3,(1)\nu2,u3,1-\n",
        'user,friends\nu1,"u2, u3"\nu2,None\nu3,\n',
        "user,friend\nu1,u2|u3\n",
        "user,friends\nu1,u2 u3\n",
        "user,friends\nu1,\"['u2', 'u3']\"\nu2,[]\n",
        '{"user": "u1", "friends": ["u2", "u3"]}\n{"user": "u2", "friends": []}\n',
    ],
)
def test_ties_are_between_friends(file, ties):
    data = read_dataset(SALES, file(ties))
    assert data.n_users == 3 and data.ties.tolist() == [[0, 1], [0, 2], [1, 0], [2, 0]]


def test_a_name_with_a_comma_is_one_friend():
    sales = pd.DataFrame({"user": ["Doe, Jo", "ana"], "item": 1})
    data = read_dataset(sales, pd.DataFrame({"user": ["ana"], "friend": ["Roe, Al"]}))
    assert data.users.tolist() == ["Doe, Jo", "ana", "Roe, Al"]


# Attributes and facts


@pytest.mark.parametrize(
    "cells",
    [
        ["Animation|Children's|Comedy", "Comedy"],
        ["Animation, Children's, Comedy", "Comedy"],
        ["Animation;Children's;Comedy", "Comedy"],
        [str(["Animation", "Children's", "Comedy"]), "['Comedy']"],
        ["{Animation,Children's,Comedy}", "{Comedy}"],
        [["Animation", "Children's", "Comedy"], ["Comedy"]],
    ],
    ids=lambda cells: str(cells[0]),
)
def test_a_cell_may_hold_several_categories(file, cells):
    table = pd.DataFrame({"item": [1, 2, 7], "genres": [*cells, None]})
    for source in table, file(table.to_parquet()):
        assert read_dataset(SALES, categories=source).entities.tolist() == [
            "Animation",
            "Children's",
            "Comedy",
        ]
        assert facts(read_dataset(SALES, items=source)) == [
            *(f"1 genres genres:{genre}" for genre in ("Animation", "Children's", "Comedy")),
            "2 genres genres:Comedy",
        ]


def catalogue(n=200):
    k, rng = np.arange(n), np.random.default_rng(0)
    vectors = np.eye(4)[k % 4] + rng.normal(0, 0.01, (n, 4))
    return pd.DataFrame(
        {
            "id": k,
            "name": [f"The model{j % 20} thing{j}" for j in k],
            "brand": [("Acme, Inc.", "Bolt")[j % 2] for j in k],
            "maker_id": k % 50,
            "zip": [f"{j % 30:05}" for j in k],
            "price": [f"${j * 10:,}.50" for j in k],
            "age": k % 3 + 6,
            "launched": pd.date_range("2020-01-01", periods=n).strftime("%Y-%m-%d"),
            "organic": k % 5 == 0,
            "currency": "EUR",
            "ean": 4006381333931 + k,
            "url": [f"https://shop.example/{j}" for j in k],
            "nothing": None,
            "embedding": vectors.tolist(),
        }
        | {f"x{d}": vectors[:, d] for d in range(4)}
    )


@pytest.mark.parametrize("form", ["frame", "csv", "parquet", "json", "xlsx"])
def test_each_column_of_a_catalogue_is_read_as_what_it_is(file, form, capsys):
    table = catalogue()
    source = {
        "frame": lambda: table,
        "csv": lambda: file(table.to_csv()),
        "parquet": lambda: file(table.to_parquet()),
        "json": lambda: file(table.to_json(orient="records", lines=True)),
        "xlsx": lambda: file(workbook(items=table)),
    }[form]()
    data = read_dataset(SALES, items=source)
    found = {
        name: (one.kind, len(set(one.links[one.informative, 1])))
        for name, one in data.item_attributes.items()
        if one.kind != "vector"
    }
    assert found == {
        "name": ("words", 20),
        "brand": ("category", 2),
        "maker_id": ("category", 50),
        "zip": ("category", 30),
        "price": ("number", 10),
        "age": ("number", 3),
        "launched": ("date", 10),
        "organic": ("category", 1),
        "currency": ("category", 0),
    }
    for name in "embedding", "x":
        _, _, links, _, vectors = data.item_attributes[name]
        assert np.allclose(vectors, table["embedding"].tolist(), atol=1e-6)
        assert (pd.Series(vectors.argmax(1)).groupby(links[:, 1]).nunique() == 1).all()
    assert data.n_items == 200 and data.titles[data.items.get_loc("7")] == "The model7 thing7"
    assert (data.facts[:, 2] >= data.n_items).all() and "7 age age:7" in facts(data)
    assert data.item_attributes["price"].values.max() == 1990.5
    notes = capsys.readouterr().err
    assert all(f"{name!r} is not used" in notes for name in ("ean", "url", "nothing"))
    assert checksum(unpack(pack(data))) == checksum(data)


def test_a_long_text_gives_a_bounded_number_of_facts():
    rng = np.random.default_rng(0)
    texts = [" ".join(f"w{k}" for k in rng.integers(3000, size=300)) for _ in range(100)]
    data = read_dataset(SALES, items=pd.DataFrame({"item": range(100), "description": texts}))
    assert np.bincount(data.facts[:, 0]).tolist() == [20] * 100


def test_labels_are_one_however_they_are_typed():
    data = read_dataset(
        SALES, items=pd.DataFrame({"item": range(4), "colour": ["Red", "RED", "red.", "Blue"]})
    )
    assert data.entities.tolist() == ["colour:Red", "colour:Blue"] and len(data.facts) == 4


def test_a_column_can_be_left_out():
    data = read_dataset(
        SALES, items=catalogue()[["id", "age", "price"]], columns={"items.price": None}
    )
    assert list(data.item_attributes) == ["age"]


def test_a_table_of_users():
    people = pd.DataFrame({"Customer ID": ["u2", "new"], "age": [30, 7], "city": ["Oslo", "Rome"]})
    data = read_dataset(SALES, users=people)
    city = data.user_attributes["city"]
    assert [(data.users[u], city.labels[c]) for u, c in city.links] == [
        ("u2", "Oslo"),
        ("new", "Rome"),
    ]
    assert data.user_attributes["age"].values.tolist() == [30, 7] and not len(data.facts)


def test_movielens_1m_files_without_headers(file):
    ratings = file("1::10::5::978300760\n1::11::1::978300761\n2::11::4::978300762\n")
    movies = file("10::Léon: The Pro (1994)::Crime|Drama\n11::Heat, The::Crime\n".encode("cp1252"))
    data = read_dataset(ratings, items=movies, columns={"title": 1})
    assert named(data) == ["1 10", "2 11"] and data.dated
    assert data.titles.tolist() == ["Léon: The Pro (1994)", "Heat, The"]
    assert data.item_attributes["column 2"].labels.tolist() == ["Crime", "Drama"]


def test_categories_from_1_to_5_are_not_stars(file):
    path = file("1 10 5\n1 11 1\n2 10 5\n")
    assert len(read_dataset(path).dislikes) == 1
    assert len(read_dataset(path, categories=path, columns={"category": 2}).dislikes) == 0


def test_a_number_in_a_triple_is_not_taken_for_an_item():
    def read(*relations, **options):
        triples = pd.DataFrame({"head": 1, "relation": relations, "tail": 7})
        return facts(read_dataset(SALES, triples=triples, **options))

    assert read("age", "sequel", "12") == ["1 12 7", "1 age age:7", "1 sequel 7"]
    with pytest.raises(InputError, match=r"'fsk' could be items or plain numbers.*item_relations"):
        read("fsk", "folge")
    assert read("fsk", "folge", item_relations=["folge"]) == ["1 folge 7", "1 fsk fsk:7"]


# Research folders


def test_a_kgat_folder_as_its_authors_ship_it(file, tmp_path):
    file("0 0 1\n1 2\n", "train.txt")
    file(zipped(**{"kg_final.txt": "0 0 3\n", "__MACOSX/._kg_final.txt": "x"}), "kg_final.txt.zip")
    file("org_id remap_id\nc 2\na 0\nb 1\n", "item_list.txt")
    file("1 0\n", "valid.txt")
    data = load_dataset(tmp_path)
    assert facts(data) == ["a 0 entity:3"] and named(data, data.train) == ["0 a", "0 b", "1 c"]
    assert named(data, data.select("valid")) == ["1 a"]
    file("org_id remap_id\nc 3\na 0\nb 1\n", "item_list.txt")
    with pytest.raises(InputError, match="skips or repeats a remap_id"):
        load_dataset(tmp_path)


def test_every_part_of_a_recbole_folder_is_used_or_refused(file, tmp_path):
    head = "user_id:token\titem_id:token\tlabel:float\n"
    file(head + "1\t1\t1\n1\t2\t1\n2\t3\t1\n", "a.train.inter")
    file(head + "2\t1\t1\n2\t2\t0\n", "a.dev.inter")
    file(head + "1\t3\t0\n2\t2\t1\n", "a.test.inter")
    data = load_dataset(tmp_path)
    assert named(data, data.select("valid")) == ["2 1"] and len(data.train) == 3
    assert named(data, data.select("test")) == ["2 2"]
    file(head, "a.part2.inter")
    with pytest.raises(InputError, match=r"a\.part2\.inter is not"):
        load_dataset(tmp_path)
