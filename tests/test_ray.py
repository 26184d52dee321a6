"""Jobs on a real Ray cluster of two workers, one of which is killed, equal the local ones."""

import socket
import threading
import time

import pytest

from dgnn_nb import InputError
from dgnn_nb.data.synthetic import planted
from dgnn_nb.studies.study import Jobs, seeds_of


def results(runs):
    return [(r["scores"], r["history"]["loss"]) for records in runs.values() for r in records]


def test_a_killed_worker_changes_no_result(tmp_path, monkeypatch):
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # keeps Ray on the loopback
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    cluster_utils = pytest.importorskip("ray.cluster_utils")
    wanted = {"bpr-mf": seeds_of("bpr-mf", planted(), 6, epochs=40, patience=40)}
    wanted["fails"] = seeds_of("ease", "demo", 1, max_side=2)
    small = {"object_store_memory": 2**27, "node_ip_address": "127.0.0.1"}
    watchful = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 500}
    head = {"num_cpus": 0, "include_dashboard": False, "_system_config": watchful}
    cluster = cluster_utils.Cluster(True, head_node_args=head | small)
    try:
        workers = [cluster.add_node(num_cpus=1, **small) for _ in range(2)]
        jobs, done_at_kill = Jobs(tmp_path / "ray", ray=cluster.address), []

        def kill_after_the_first_record():
            while not (done := list(jobs.out.glob("records/*.json"))):
                time.sleep(0.01)
            workers[0].kill_all_processes(check_alive=False, wait=True)
            done_at_kill.append(len(done))

        threading.Thread(target=kill_after_the_first_record, daemon=True).start()
        remote = jobs.run(wanted)
    finally:
        cluster.shutdown()
    assert done_at_kill[0] < 6 and len(remote["bpr-mf"]) == 6
    assert ["max_side" in reason for reason in jobs.failures.values()] == [True]
    assert results(remote) == results(Jobs(tmp_path / "here").run(wanted))


def test_a_cluster_that_is_not_there_is_refused_at_once(tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        jobs = Jobs(tmp_path, ray=f"127.0.0.1:{closed.getsockname()[1]}")
        with pytest.raises(InputError, match="Cannot reach a Ray cluster"):
            jobs.run({"x": seeds_of("popularity", "demo", 1)})
