"""The library inside someone else's program, on a disk and a network that fail."""

import errno
import hashlib
import json
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer

import pandas as pd
import pytest
import torch

import dgnn_nb
from dgnn_nb import InputError
from dgnn_nb.data import download
from dgnn_nb.data.synthetic import planted

DATA = planted(users=60, items=80, tastes=4)
FORK = """
import multiprocessing, os, torch, dgnn_nb
from dgnn_nb.data.synthetic import planted
torch.set_num_threads(2)
data = planted(users=600, items=4000)
models = [dgnn_nb.fit(x, data, epochs=1, max_steps=2, dim=16) for x in ("dgnn-plus", "bpr-mf")]
def ask(k):
    lists = models[k].recommend(k=3)
    models[k].explain("user-0", "item-0")
    return lists["item"].tolist(), torch.get_num_threads()
expected = [ask(0), ask(1)]
with multiprocessing.get_context("fork").Pool(2) as pool:
    found = pool.map_async(ask, [0, 1]).get(60)
    sent = pool.apply_async(models[0].recommend, (None, 3)).get(60)
assert found == expected and sent["item"].tolist() == expected[0][0]
"""


def fit(name="dgnn-plus", **options):
    return dgnn_nb.fit(name, DATA, **{"epochs": 2, "dim": 8, "device": "cpu"} | options)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_answers():
    environment = os.environ | {"OMP_NUM_THREADS": "2", "CUDA_VISIBLE_DEVICES": ""}
    subprocess.run([sys.executable, "-c", FORK], env=environment, check=True, timeout=300)


def test_fits_in_threads_keep_their_seeds():
    def weights(seed):
        return fit("bpr-mf", seed=seed, epochs=10).embeddings()

    expected, generator = [weights(seed) for seed in range(3)], torch.get_rng_state()
    with ThreadPoolExecutor(3) as pool:
        assert all(map(pd.DataFrame.equals, pool.map(weights, range(3)), expected))
    assert not torch.are_deterministic_algorithms_enabled()
    assert torch.equal(torch.get_rng_state(), generator)


def test_a_folder_with_only_hidden_files_or_a_runs_remains_is_accepted(tmp_path):
    (tmp_path / ".DS_Store").write_text("")
    fit(out=tmp_path)
    (tmp_path / "run.json").unlink()
    (tmp_path / "notes.txt").write_text("mine")
    fit(out=tmp_path, overwrite=True, seed=3)
    assert dgnn_nb.load_model(tmp_path).run.seed == 3 and (tmp_path / "notes.txt").exists()


def test_a_full_disk_names_the_file_and_loses_nothing(tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    before = fit(out=tmp_path).recommend()
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full)
        with pytest.raises(InputError, match=r"Can't write .*safetensors: No space left"):
            fit(seed=1).save(tmp_path, overwrite=True)
    assert dgnn_nb.load_model(tmp_path).recommend().equals(before)


@pytest.mark.parametrize(
    "edit",
    [
        lambda x: x.update(seed=-1),
        lambda x: x.update(model="dgnn-minus"),
        lambda x: x["selection"].update(best_epoch=99),
        lambda x: x["selection"].update(history=[{}], best_epoch=1),
        lambda x: x["settings"].update(dim="wide"),
        lambda x: x["training"].update(epochs=0),
        lambda x: x.update(derived=x["data"].replace("data", "derived")),
    ],
)
def test_a_wrong_value_in_the_manifest_is_named(tmp_path, edit):
    fit(out=tmp_path, epochs=1, lists=100)
    edit(manifest := json.loads((tmp_path / "run.json").read_text()))
    (tmp_path / "run.json").write_text(json.dumps(manifest))
    with pytest.raises(InputError, match=r"damaged: (run\.json|derived-)"):
        dgnn_nb.load_model(tmp_path)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_kill_at_any_write_of_an_update_leaves_the_old_model_or_the_new(tmp_path):
    old, outcomes = fit(), []
    new = old.update(pd.DataFrame({"user": ["eve"], "item": ["item-1"]}))
    for writes in range(6):
        old.save(tmp_path, overwrite=True)
        if not (child := os.fork()):
            left = iter(range(writes + 1))
            os.fsync = lambda _, left=left, n=writes: (
                next(left) == n and os.kill(os.getpid(), signal.SIGKILL)
            )
            try:
                new.save(tmp_path, overwrite=True)
            finally:
                os._exit(0)
        os.waitpid(child, 0)
        found = dgnn_nb.load_model(tmp_path, "cpu").recommend()
        outcomes.append([found.equals(x.recommend()) for x in (old, new)].index(True))
    assert outcomes == sorted(outcomes) and set(outcomes) == {0, 1}


@pytest.fixture
def replies(tmp_path, monkeypatch):
    """A server of our own on loopback, which answers with the statuses put in the list."""
    statuses = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            status = statuses.pop(0)
            self.send_response(200 if status == "cut" else status)
            self.send_header("Content-Length", "5")
            self.end_headers()
            self.wfile.write(b"ri" if status == "cut" else b"right")

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        source = {
            "url": f"http://127.0.0.1:{server.server_port}/a.txt",
            "sha256": hashlib.sha256(b"right").hexdigest(),
        }
        monkeypatch.setattr(download, "sources", lambda: {"a.txt": source})
        monkeypatch.setattr(download, "WAITS", (0, 0, 0))
        monkeypatch.setenv("DGNN_DATA_HOME", str(tmp_path))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield statuses
        server.shutdown()


def test_a_download_outlasts_a_busy_host_and_a_cut(replies, tmp_path):
    replies += [429, "cut", 503, 200]
    (usual := tmp_path / "usual").write_text("")
    path = download.fetch("a.txt")
    assert path.read_bytes() == b"right" and path.stat().st_mode == usual.stat().st_mode


@pytest.mark.parametrize("statuses", [[404], [429] * 4])
def test_a_failed_download_gives_the_status(replies, statuses):
    replies += statuses
    with pytest.raises(InputError, match=f"HTTP status {statuses[0]}"):
        download.fetch("a.txt")
    assert not replies


def test_a_run_that_is_replaced_while_it_is_read_opens_as_the_new_one(tmp_path, monkeypatch):
    fit(out=tmp_path)
    newer, digest = [fit(seed=1)], hashlib.file_digest

    def replace_first(*arguments):
        if newer:
            newer.pop().save(tmp_path, overwrite=True)
        return digest(*arguments)

    monkeypatch.setattr(hashlib, "file_digest", replace_first)
    assert dgnn_nb.load_model(tmp_path).run.seed == 1
