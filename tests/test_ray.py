"""Jobs, training and lists on a real Ray cluster, whose nodes are killed in mid-run."""

import shutil
import socket
import subprocess
import sys
import threading
import time

import pandas as pd
import pytest

import dgnn_nb
from dgnn_nb import InputError
from dgnn_nb.data.synthetic import planted
from dgnn_nb.serving import parts
from dgnn_nb.studies.study import Jobs, seeds_of
from dgnn_nb.training import parallel
from dgnn_nb.training.runs import RunWriter

SMALL = {"object_store_memory": 2**28, "node_ip_address": "127.0.0.1"}


@pytest.fixture(scope="module")
def head():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RAY_USAGE_STATS_ENABLED", "0")
        patch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # keeps Ray on the loopback
        patch.setenv("CUDA_VISIBLE_DEVICES", "")
        cluster_utils = pytest.importorskip("ray.cluster_utils")  # which reads those
        watchful = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 500}
        options = {"num_cpus": 0, "include_dashboard": False, "_system_config": watchful}
        cluster = cluster_utils.Cluster(True, head_node_args=options | SMALL)
        yield cluster
        cluster.shutdown()


@pytest.fixture
def cluster(head):
    "Two nodes of one core each, beside a head that does no work."
    while len(head.worker_nodes) < 2:
        head.add_node(num_cpus=1, **SMALL)
    return head


def kill_a_node(cluster):
    node = cluster.worker_nodes.pop()
    node.kill_all_processes(check_alive=False, wait=True)


def results(runs):
    return [(r["scores"], r["history"]["loss"]) for records in runs.values() for r in records]


def test_a_killed_worker_changes_no_job(cluster, tmp_path):
    wanted = {"bpr-mf": seeds_of("bpr-mf", planted(), 6, epochs=40, patience=40)}
    wanted["fails"] = seeds_of("ease", "demo", 1, max_side=2)
    jobs, done_at_kill = Jobs(tmp_path / "ray", ray=cluster.address, device="cpu"), []

    def kill_after_the_first_record():
        while not (done := list(jobs.out.glob("records/*.json"))):
            time.sleep(0.01)
        kill_a_node(cluster)
        done_at_kill.append(len(done))

    threading.Thread(target=kill_after_the_first_record, daemon=True).start()
    with jobs.together():
        remote = jobs.run(wanted)
        trials = dgnn_nb.tune("ease", planted(), 7, tmp_path / "ray", "cpu", cluster.address)
    assert done_at_kill[0] < 6 and len(remote["bpr-mf"]) == 6
    assert ["max_side" in reason for reason in jobs.failures.values()] == [True]
    assert results(remote) == results(Jobs(tmp_path / "here", device="cpu").run(wanted))
    assert trials.equals(dgnn_nb.tune("ease", planted(), 7, tmp_path / "here", "cpu"))


def test_training_outlives_a_worker_and_saves_an_ordinary_run(cluster, tmp_path, monkeypatch):
    data, settings = dgnn_nb.load_dataset("demo-log"), {"epochs": 3, "lists": 2000, "device": "cpu"}
    save = RunWriter.save

    def save_and_kill(self, run):
        save(self, run)
        if len(run.selection.history) == 1:
            kill_a_node(cluster)

    with monkeypatch.context() as patch:
        patch.setattr(RunWriter, "save", save_and_kill)
        shared = dgnn_nb.fit("dgnn-plus", data, out=tmp_path, ray=cluster.address, **settings)
    assert [start["workers"] for start in shared.run.provenance] == [2, 1]

    alone, opened = dgnn_nb.fit("dgnn-plus", data, **settings), dgnn_nb.load_model(tmp_path, "cpu")
    assert shared.history["loss"].is_monotonic_decreasing and len(shared.history) == 3
    for measure in "loss", "NDCG@10":
        assert shared.history[measure].iloc[-1] == pytest.approx(
            alone.history[measure].iloc[-1], 0.1
        )
    assert opened.recommend(k=3).equals(shared.recommend(k=3))
    theirs, ours = opened.run.derived, alone.stored().derived
    assert theirs.keys() == ours.keys()
    assert all(theirs[name] == pytest.approx(ours[name], abs=1.001) for name in ("items", "now"))
    assert (theirs["profiles.history.column"] == ours["profiles.history.column"]).all()


def test_lists_outlive_a_worker_and_the_caller(cluster, tmp_path, monkeypatch):
    data, run, out = planted(users=20_000, per_user=4), tmp_path / "run", tmp_path / "lists"
    dgnn_nb.fit("bpr-mf", data, epochs=1, out=run, device="cpu")
    model, banned = dgnn_nb.load_model(run, "cpu"), tmp_path / "banned.csv"
    banned.write_text("item\nitem-0\nitem-8\n")
    shutil.move(run, tmp_path / "moved")  # no worker can read it
    write, written = parts.write_atomically, []

    def write_and_fail(path, content):
        write(path, content)
        written.append(path.name)
        if len(written) == 3:  # the first part
            kill_a_node(cluster)
        if len(written) == 6:
            raise KeyboardInterrupt

    monkeypatch.setattr(parts, "write_atomically", write_and_fail)
    with pytest.raises(KeyboardInterrupt):
        model.recommend_to(out, k=3, exclude=banned, ray=cluster.address)
    kept = {path: path.stat().st_mtime_ns for path in out.glob("*.parquet")}
    assert len(kept) == 4
    with pytest.raises(Exception, match="UNFINISHED"):
        pd.read_parquet(out)

    words = "recommend", tmp_path / "moved", "-k", "3", "--exclude", banned, "--out", out
    program = "from dgnn_nb.cli.main import main; main()"
    subprocess.run([sys.executable, "-c", program, *words, "--ray", cluster.address], check=True)
    assert all(path.stat().st_mtime_ns == time for path, time in kept.items())
    expected = model.recommend(k=3, exclude=banned)
    pd.testing.assert_frame_equal(pd.read_parquet(out), expected, check_dtype=False)


def test_a_worker_with_other_code_is_refused(head, monkeypatch):
    if not head.worker_nodes:
        head.add_node(num_cpus=1, **SMALL)
    monkeypatch.setattr(parallel, "RELEASE", "edited")
    with pytest.raises(InputError, match="is not the one that called it"):
        dgnn_nb.fit("dgnn-plus", planted(), ray=head.address)


def test_only_the_default_model_trains_on_ray():
    with pytest.raises(InputError, match="Only dgnn-plus"):
        dgnn_nb.fit("dgnn", planted(), ray="local")


def test_a_cluster_that_is_not_there_is_refused_at_once(tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        jobs = Jobs(tmp_path, ray=f"127.0.0.1:{closed.getsockname()[1]}")
        with pytest.raises(InputError, match="Cannot reach a Ray cluster"):
            jobs.run({"x": seeds_of("popularity", "demo", 1)})
