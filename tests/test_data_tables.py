"""A table as people really save it gives the clean table's values, or a message with the cause."""

import csv
import gzip
import io

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dgnn_nb.common import limits
from dgnn_nb.common.errors import InputError
from dgnn_nb.data import files
from dgnn_nb.data.tables import read_table

PAIR = ["user", "item"]
CLEAN = "user,item,rating\nana,007,4.5\nZoë,Big Fish,5\nana,NA,3.5\n"
ROWS = [["ana", "007", 4.5], ["Zoë", "Big Fish", 5.0], ["ana", "NA", 3.5]]
BODY = CLEAN.partition("\n")[2]


@pytest.fixture
def read(tmp_path):
    def read(content, roles=PAIR, **options):
        path = tmp_path / "a.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(path, roles, **options).to_numpy().tolist()

    return read


def parquet(frame):
    return frame.to_parquet()


SAME = {
    "clean": CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no final newline": CLEAN.rstrip(),
    "bom": CLEAN.encode("utf-8-sig"),
    "unicode text": CLEAN.replace(",", "\t").encode("utf-16"),
    "gzip": gzip.compress(CLEAN.encode()),
    "parquet": parquet(pd.DataFrame(ROWS, columns=[*PAIR, "rating"], index=[5, 3, 9])),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "decimal comma": CLEAN.replace(",", ";").replace(".", ","),
    "spaces": CLEAN.replace(",", "   ").replace("Big Fish", '"Big Fish"'),
    "padded": CLEAN.replace(",", " , "),
    "quoted": '"' + CLEAN.rstrip().replace(",", '","').replace("\n", '"\n"') + '"',
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "title": "Sales, May\nExported by,ops\n\n" + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n,,\n\n  \n"),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "other names": "Customer ID,productId,STARS\n" + BODY,
    "recbole": "user_id:token\titem_id:token\trating:float\n" + BODY.replace(",", "\t"),
    "index column": pd.DataFrame(ROWS, columns=[*PAIR, "rating"]).iloc[:, ::-1].to_csv(),
    "header again": CLEAN.replace("Zoë", "user,item,rating\nZoë"),
    "short rows": "user,item,rating,note\n" + BODY,
    "note of two lines": "user,item,rating,note\n" + BODY.replace("4.5", '4.5,"a,\nb"'),
    "unpaired quote": "user\titem\trating\tnote\n"
    + BODY.replace(",", "\t").replace("4.5", '4.5\t"Heroes'),
    "old code page in a note": b"user,item,rating,note\n" + BODY.encode()[:-1] + b",caf\xe9\n",
}


@pytest.mark.parametrize("variant", SAME)
def test_everyday_variants_read_the_same(read, variant):
    assert read(SAME[variant], optional=["rating"]) == ROWS


REFUSED = {
    "is empty": "",
    "no rows of data": "user,item\n",
    "no item column. It has 'user', 'rating'": "user,rating\nana,5\n",
    "no user column": "id,who,what\n1,2,3\n2,2,4\n",
    "could be the user": "customer_id,account_id,item\n1,2,3\n",
    "row 4: the item is blank": "user,item\nana,1\n\nben,\n",
    "row 1: can't tell whether 'who what'": "who,what\nana,alien\nben,clue\n",
    "row 1: can't tell whether '1'": "1,\n1,2\n2,3\n",
    "row 1: can't tell whether '1 2'": "1,2\nuser,item\n2,3\n1,3\n",
    "row 3 has 3 cells": "user,item\nana,1\nSmith, Jo,2\n",
    "row 2 has a stray quote": 'user,item,note\nana,1,"oh\nben,2,\n',
    "row 4: the user 'Zo.' is not UTF-8": CLEAN.encode().replace(b"ana,NA", b"Zo\xeb,NA"),
    "not a zip file": b"PK\3\4\0\0",
    "not a table in a known format": b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR",
    "Can't read .*ended before": gzip.compress(CLEAN.encode())[:-12],
    "Can't read .*a.csv": b"PAR1 and nothing more",
    "row 2: the rating 'good' is not a number": "user,item,rating\n1,2,good\n",
    "decimal or thousands": 'user,item,rating\n1,2,"1,234"\n',
    "day, month or year": "user,item,date\n1,2,01/02/2024\n1,3,02/01/2024\n",
    "row 3: the time 'soon' can't be read as a date": "user,item,time\n1,2,2024-01-01\n1,3,soon\n",
    "'12:30' can't be read as a date": "user,item,time\n1,2,12:30\n",
    "line of over 1 MiB": "user,item\n1," + "2" * (1 << 21),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_a_bad_file_gets_its_cause(read, cause):
    with pytest.raises(InputError, match=cause) as error:
        read(REFUSED[cause], optional=["rating", "time"])
    assert "a.csv" in str(error.value)


@pytest.mark.parametrize(
    ("content", "first", "n"),
    [
        ("1,10\n2,11\n", ["1", "10"], 2),
        ("u1,i1\n", ["u1", "i1"], 1),
        ("ana,alien\nben,alien\n", ["ana", "alien"], 2),
        ("user1,item1\nuser2,item2\n", ["user1", "item1"], 2),
        ("9f3a01,b77c2\nc41d9e,0a9b8\n", ["9f3a01", "b77c2"], 2),
        ("# an edge list, made today\n1 10 5\n2 11 4\n", ["1", "10"], 2),
        (
            "  1.0000000e+000  2.5000000e+001\r\n  2.0000000e+000  3.0000000e+000\r\n",
            ["1", "25"],
            2,
        ),
        ("guest,hobbit\nu1,b10\nu2,hobbit\n", ["guest", "hobbit"], 3),
        ("0 1\n0 2\n", ["0", "1"], 2),
    ],
)
def test_no_row_is_lost_and_no_header_is_data(read, content, first, n):
    rows = read(content)
    assert (rows[0], len(rows)) == (first, n)


@pytest.mark.parametrize("header", ["", "source,target\n", "user1,user2\n", "user_id,pal\n"])
def test_ties_under_any_header(read, header):
    rows = read(header + "ana,ben\ncy,dee\n", ["user", "friend"], known=[{"ana"}])
    assert rows == [["ana", "ben"], ["cy", "dee"]]


@pytest.mark.parametrize("header", ["", "item\n", "Product ID\n"])
def test_a_plain_list_of_ids(read, header):
    rows = read(header + "book\nBig Fish\n", ["item"], known=[{"book"}])
    assert rows == [["book"], ["Big Fish"]]


def test_columns_by_name_and_position(read):
    content = "n,Käufer,was\n1,ana,alien\n2,ben,clue\n"
    for columns in ({"user": "käufer", "item": "was"}, {"user": 1, "item": "2"}):
        assert read(content, columns=columns) == [["ana", "alien"], ["ben", "clue"]]
    with pytest.raises(InputError, match="no column 3 for the item"):
        read(content, columns={"user": 1, "item": 3})


@pytest.mark.parametrize(
    "times",
    [
        ["1705312800", "1.7e9", "1709371800.5"],
        ["2024-01-15", "2023-12-25", "2024-03-02"],
        ["1.705.312.800", "1 700 000 000", "1,709,371,800"],
        ["2024-01-15T10:00:00Z", "2024-01-15T11:00:00+05:00", "2024-01-15 10:00:01"],
        ["15/01/2024", "02/01/2024", "01/02/2024"],
        ["1/15/24 9:00 AM", "1/2/24 9:00 PM", "1/15/24 1:00 PM"],
        ["15.01.2024 10:00", "02.01.2024 10:00", "01.02.2024 10:00"],
        ["15 Jan 2024", "25-Dec-23", "March 2, 2024"],
        ["2024/01/15", "NULL", "2024/03/02"],
        pd.to_datetime(["2024-01-15", "2023-12-25", "2024-03-02"]),
        pd.to_datetime(["2024-01-15", None, "2024-03-02"]).tz_localize("Asia/Tokyo"),
        pd.to_datetime(["2024-01-15", "2023-12-25", "2024-03-02"]).date,
        pd.PeriodIndex(["2024-01-15", "2023-12-25", "2024-03-02"], freq="D"),
        pd.Categorical(["2024-01-15", "2023-12-25", "2024-03-02"]),
        [20240115, "20231225", 20240302.0],
    ],
)
def test_times_keep_their_order(times):
    frame = pd.DataFrame({"user": 1, "item": 2, "time": times})
    found = read_table(frame, PAIR, optional=["time"])["time"].fillna(0)
    assert found.iloc[1] < found.iloc[0] < found.iloc[2]


@pytest.mark.parametrize("dtype", ["int64", "float32", "Int64", "category", "object", "str"])
def test_typed_ids_become_text(dtype, tmp_path):
    frame = pd.DataFrame({"user": [7, 12], "item": [2**62 + 1, 3]}).astype({"user": dtype})
    frame.to_parquet(tmp_path / "a.parquet")
    for source in frame, frame.set_index("user"), tmp_path / "a.parquet":
        assert read_table(source, PAIR).to_numpy().tolist() == [["7", str(2**62 + 1)], ["12", "3"]]


@pytest.mark.parametrize(
    ("items", "cause"),
    [([1, None], "row 1: the item is blank"), ([1e17, 2], "lost digits"), ([[1], [2]], "one id")],
)
def test_a_bad_frame_gets_its_cause(items, cause):
    with pytest.raises(InputError, match=cause):
        read_table(pd.DataFrame({"user": 1, "item": items}), PAIR)


def test_too_many_rows_are_refused_before_parsing(read, monkeypatch):
    monkeypatch.setattr(files, "_blocks", None)
    monkeypatch.setattr(limits, "free_memory", lambda: 2**20)
    with pytest.raises(InputError, match="GiB are free"):
        read(CLEAN + BODY * 5000)
    monkeypatch.setattr(files, "MAX_ROWS", 2)
    with pytest.raises(InputError, match="more than 2 rows"):
        read(CLEAN)


GROUPS = {
    "version 2, limited by the parent": {
        "proc/self/cgroup": "0::/pod/job\n",
        "sys/fs/cgroup/pod/job/memory.max": "max\n",
        "sys/fs/cgroup/pod/memory.max": "9000000\n",
        "sys/fs/cgroup/pod/memory.current": "8000000\n",
        "sys/fs/cgroup/pod/memory.stat": "anon 7000000\nactive_file 1\ninactive_file 999999\n",
    },
    "version 1, seen from inside": {
        "proc/self/cgroup": "5:cpu:/docker/a1\n4:memory:/docker/a1\n0::/\n",
        "sys/fs/cgroup/memory/memory.limit_in_bytes": "9000000\n",
        "sys/fs/cgroup/memory/memory.usage_in_bytes": "8000000\n",
        "sys/fs/cgroup/memory/memory.stat": "inactive_file 5\ntotal_inactive_file 1000000\n",
    },
}


@pytest.mark.parametrize("container", GROUPS)
def test_a_containers_limit_is_seen(container, read, tmp_path, monkeypatch):
    for name, content in GROUPS[container].items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content)
    assert limits.free_memory(tmp_path) == 2_000_000 < limits.free_memory(tmp_path / "no groups")
    monkeypatch.setattr(limits.free_memory, "__defaults__", (tmp_path,))
    with pytest.raises(InputError, match="GiB are free"):
        read(CLEAN + BODY * 5000)


@pytest.mark.parametrize(
    "odd", ["", "\r\n,,\r\n", '"a,b","x""y",\r\n', 'a,b,"x\r\ny"\r\n', "a, b\r\n"]
)
def test_the_size_of_a_block_changes_nothing(tmp_path, monkeypatch, odd):
    rows = "".join(f"{k % 7:03},é{k},x\r\n" for k in range(20))
    path = tmp_path / "a.csv.gz"
    path.write_bytes(gzip.compress(f"\ufeffTitle\r\n\r\nuser,item,n\r\n{rows}{odd}{rows}".encode()))
    whole = read_table(path, PAIR)
    for size in range(40, 60):
        monkeypatch.setattr(files, "BLOCK", size)
        assert read_table(path, PAIR).equals(whole) and len(whole) >= 40


@pytest.mark.parametrize("end", ["", '1,5,"so" good\n'])
def test_a_stray_quote_never_swallows_rows(read, monkeypatch, end):
    monkeypatch.setattr(files, "BLOCK", 1000)
    content = "user,item,note\n" + "1,2,x\n" * 300 + '1,3,"oh\n1,4,x\n' + end
    with pytest.raises(InputError, match="row 302 has a stray"):
        read(content)
    assert read(content.replace(",", "\t"))[300:302] == [["1", "3"], ["1", "4"]]


ids = st.text("ab7 0.,;|\t\"'#é\n", min_size=1, max_size=5).filter(lambda s: s == s.strip())


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(rows=st.lists(st.tuples(ids, ids), min_size=1, max_size=6), sep=st.sampled_from(",;\t|"))
def test_any_ids_come_back_as_written(tmp_path_factory, rows, sep):
    out = io.StringIO()
    csv.writer(out, delimiter=sep).writerows([PAIR, *rows])
    path = tmp_path_factory.getbasetemp() / "written.csv"
    path.write_bytes(out.getvalue().encode())
    assert read_table(path, PAIR).to_numpy().tolist() == [list(row) for row in rows]
