"""The `dgnn` command, run through its entry point."""

import io
import json
import subprocess
import sys

import pandas as pd
import pytest

from dgnn_nb.cli.main import main
from dgnn_nb.cli.output import write_table
from dgnn_nb.training.registry import MODELS

FILES = {
    "likes.csv": "user,item\nZoë,007\nZoë,7\nZoë,NA\nben,7\nben,=1+1\nben,$x$\ncy,NA\ncy,7\n",
    "ties.csv": "user,friend\nZoë,ben\n",
    "genres.csv": "item,category,title\n007,spy,Dr. No\n7,crime,Se7en\nNA,spy,None\n",
}
TRAIN = "train --model dgnn --interactions likes.csv --social ties.csv --categories genres.csv"


@pytest.fixture
def dgnn(tmp_path, monkeypatch, capsys):
    """Runs a command, and returns its standard output, or its error message."""
    monkeypatch.chdir(tmp_path)
    for name, text in FILES.items():
        (tmp_path / name).write_text(text, encoding="utf-8")

    def run(line, fails=False):
        monkeypatch.setattr(sys, "argv", ["dgnn", *line.split()])
        with pytest.raises(SystemExit) as ended:
            main()
        printed = capsys.readouterr().out
        assert bool(ended.value.code) == fails, ended.value.code
        assert not (fails and printed)
        return ended.value.code if fails else printed

    assert run(f"{TRAIN} --out run --epochs 2 --set dim=8") == ""
    return run


def table(text):
    return pd.read_csv(io.StringIO(text), dtype=str, keep_default_na=False)


def test_train_evaluate_recommend(dgnn):
    history = pd.read_csv("run/history.csv")
    assert history["epoch"].tolist() == [1, 2]
    assert {"train_seconds", "loss", "HR@10"} <= set(history)
    result = json.loads(dgnn("evaluate run --protocol full --json"))
    assert (result["split"], result["Recall@20"]) == ("valid", 1)
    assert result["Precision@20"] == pytest.approx(1 / 20)
    assert dgnn("recommend run").startswith("user,rank,item,score\n")
    assert set(table(dgnn("recommend run --user Zoë"))["item"]) == {"=1+1", "$x$"}
    assert set(table(dgnn("recommend run --user ben --titles"))["title"]) == {"Dr. No", "None"}


def test_resume_takes_what_is_left_out_from_the_run(dgnn):
    dgnn("train --out run --resume --epochs 4")
    dgnn(f"{TRAIN} --out whole --epochs 4 --set dim=8")
    assert dgnn("recommend run") == dgnn("recommend whole")


def test_the_other_questions(dgnn, tmp_path):
    assert len(table(dgnn("recommend-new run --item 7 --friend ben"))) == 4
    assert set(table(dgnn("audience run --fact spy"))["user"]) == {"Zoë", "ben", "cy"}
    assert table(dgnn("score run likes.csv"))[["user", "item"]].equals(table(FILES["likes.csv"]))
    assert set(table(dgnn("similar run --item 7"))["similar"]) == {"007", "NA", "=1+1", "$x$"}
    assert table(dgnn("embeddings run --kind user")).shape == (3, 1 + 3 * 8)
    assert "Zoë" in set(table(dgnn("explain run --user ben --item 007 --picture why.png"))["id"])
    assert (tmp_path / "why.png").read_bytes().startswith(b"\x89PNG")
    assert dgnn("recommend run --out lists.parquet") == ""
    assert (
        pd.read_parquet("lists.parquet")["item"].tolist()
        == table(dgnn("recommend run"))["item"].tolist()
    )


def test_wide_tables_and_filters(dgnn, tmp_path):
    for name, text in {
        "log": "user,item,n,sold\na,1,2,01/02/24\na,2,1,02/01/24\nb,3,1,02/01/24\n",
        "items": "id,name,tags,price\n1,A,x|y,5\n2,B,y,6\n3,C,z,7\n4,D,x,8\n",
        "users": "id,city\na,Oslo\nb,Rome\n",
    }.items():
        (tmp_path / f"{name}.csv").write_text(text)
    tables = "--interactions log.csv --items items.csv --users users.csv --columns weight=n"
    assert "date_format" in dgnn(f"train --out shop {tables}", fails=True)
    dgnn(f"train --out shop --model popularity {tables} --date-format %d/%m/%y")

    def column(line, name="item"):
        return sorted(table(dgnn(line))[name])

    assert column("recommend shop --user b --where tag=x --titles", "title") == ["A", "D"]
    assert column("recommend-new shop --where tag=x --where tag=z --where price=..7") == ["1", "3"]
    assert column("similar shop --item 1 --where tag=y", "similar") == ["2"]
    assert column("audience shop --fact y --where city=Rome", "user") == ["b"]
    assert "Unknown item attribute" in dgnn("recommend shop --where size=9", fails=True)


def test_models_are_listed_with_their_needs(dgnn):
    rows = {line.split()[0]: line.split()[1] for line in dgnn("models").splitlines()[1:]}
    assert list(rows) == list(MODELS) and (rows["dgnn"], rows["kgat"]) == ("-", "facts")


def test_mistakes_give_one_line_and_write_nothing(dgnn, tmp_path):
    before = {path: path.read_bytes() for path in tmp_path.rglob("[!.]*.*")}
    for line, cause in {
        "train --out new": "Give the data",
        "train --out new --dataset demo --social ties.csv": "does not go with --dataset",
        "train --out new --dataset demo --model dgn": "Did you mean 'dgnn'",
        "train --out new --dataset demo --set dims=3": "Did you mean 'dim'",
        "train --out new --dataset demo --set seed=3": "not a setting",
        "train --out new --dataset demo --epochs 0": "epochs=0",
        "train --out new --dataset demo --device tpu": "Unknown device",
        "train --out new --interactions nowhere.csv": "nowhere.csv does not exist",
        "train --out new --interactions likes.csv --model kgat": "needs item facts",
        "train --out likes.csv --dataset demo": "is not a saved run",
        f"{TRAIN} --out run": "already holds a run",
        "evaluate nowhere": "is not a saved run",
        "recommend run --user nobody": "Unknown user 'nobody'",
        "recommend run --out likes.csv": "likes.csv exists",
        "reproduce --only nothing": "Unknown experiment",
    }.items():
        message = dgnn(line, fails=True)
        assert cause in message and "\n" not in message
    assert {path: path.read_bytes() for path in tmp_path.rglob("[!.]*.*")} == before
    assert not (tmp_path / "new").exists()


def test_the_command_starts_without_heavy_imports():
    program = "import sys, dgnn_nb.cli.main; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", program], text=True).split())
    assert "typer" in loaded and not loaded & {"torch", "pandas", "numpy", "nbdev", "IPython"}


def test_the_default_model_answers_without_the_slowest_imports(dgnn):
    dgnn("train --interactions likes.csv --out plus --epochs 1")
    program = "import sys, dgnn_nb; dgnn_nb.load_model('plus').recommend(); print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", program], text=True).split())
    assert "torch" in loaded and not loaded & {"matplotlib", "optuna"}


def test_update_and_the_rules_of_a_live_site(dgnn, tmp_path):
    (tmp_path / "today.csv").write_text("user,item\ndee,007\ndee,new\n")
    (tmp_path / "stock.csv").write_text("item,category,title\nnew,spy,Skyfall\n")
    assert "can't be updated" in dgnn("update run today.csv --out newer", fails=True)
    assert not (tmp_path / "newer").exists()
    dgnn(f"{TRAIN.replace('dgnn', 'dgnn-plus')} --out plus --epochs 1")
    dgnn("update plus today.csv --items stock.csv --out newer")
    assert "already holds" in dgnn("update newer --interactions today.csv --out newer", fails=True)
    dgnn("update newer --interactions today.csv --out newer --overwrite")
    asked = "recommend newer --user dee --where category=spy --titles"
    assert table(dgnn(asked))["title"].tolist() == ["None"]
    assert table(dgnn(f"{asked} --recent NA")).empty
    again = table(dgnn(f"{asked} --include-seen --diversity 0.5"))
    assert set(again["title"]) == {"Dr. No", "None", "Skyfall"}
    assert "Unknown user" in dgnn("recommend newer --user eve", fails=True)
    assert len(table(dgnn("recommend newer --user eve --unknown popular -k 2"))) == 2


@pytest.mark.parametrize("kind", ["csv", "parquet", "xlsx"])
def test_blocks_stream_into_one_file_or_leave_none(kind, tmp_path):
    whole, path = pd.DataFrame({"item": ["a", "b", "c"], "rank": [1, 2, 3]}), tmp_path / f"x.{kind}"
    whole["item"] = whole["item"].astype(object)

    def failing():
        yield whole
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write_table(failing(), path)
    assert not list(tmp_path.iterdir())
    write_table(iter([whole[:0], whole[:2], whole[2:]]), path)
    read = {"csv": pd.read_csv, "parquet": pd.read_parquet}.get(kind)
    found = read(path) if read else pd.read_excel(path, engine="calamine")
    assert found.to_dict("list") == whole.to_dict("list")
