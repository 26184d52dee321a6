"""Puts nbs/guide/serve.py under load on loopback, and writes reports/http.*.

    python tools/load_test.py

Requests are sent on a fixed schedule, and a delay counts from when one was due, so a server that
falls behind cannot hide it. Half-way, 1,000 new events are posted. Run this on an idle machine.
"""

import json
import os
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

import dgnn_nb
from dgnn_nb.data.marketplace import marketplace
from dgnn_nb.studies.study import Study

ROOT = Path(__file__).resolve().parents[1]
EVENTS, RATE, SECONDS, CONNECTIONS = 1_000_000, 300, 60, 30
OPTIONS = "--preload --workers 2 --worker-class uvicorn_worker.UvicornWorker --log-level error"


def load(address: tuple[str, int], users: pd.Index, events: pd.DataFrame) -> dict[str, float]:
    first = HTTPConnection(*address, timeout=120)
    first.request("GET", "/recommend?user=0")  # waits for the server to start
    first.getresponse().read()
    asked = np.random.default_rng(0).choice(users, RATE * SECONDS)
    start = time.perf_counter() + 1

    def client(share: int) -> list[tuple[float, bool]]:
        connection, results = HTTPConnection(*address, timeout=30), []
        for k in range(share, len(asked), CONNECTIONS):
            time.sleep(max((due := start + k / RATE) - time.perf_counter(), 0))
            connection.request("GET", f"/recommend?user={asked[k]}")
            answer = connection.getresponse()
            good = len(json.loads(answer.read())) == 10 and answer.status == 200
            results.append((time.perf_counter() - due, good))
        return results

    with ThreadPoolExecutor(CONNECTIONS) as pool:
        shares = pool.map(client, range(CONNECTIONS))
        time.sleep(SECONDS / 2)
        poster, posted = HTTPConnection(*address, timeout=120), time.perf_counter()
        body = events[["user", "item"]].astype(str).to_json(orient="records")
        poster.request("POST", "/events", body, {"Content-Type": "application/json"})
        refused, posted = poster.getresponse().status != 204, time.perf_counter() - posted
        delay, good = np.concatenate(list(shares)).T
    return {
        "requests": len(delay),
        "a second": len(delay) / (time.perf_counter() - start),
        "errors": int((good == 0).sum()) + refused,
        "median, ms": 1000 * np.median(delay),
        "99th percentile, ms": 1000 * np.percentile(delay, 99),
        "slowest, ms": 1000 * delay.max(),
        "the update, s": posted,
    }


def measure() -> dict[str, float]:
    data = dgnn_nb.read_dataset(**marketplace(EVENTS, seed=7))
    with TemporaryDirectory() as folder, socket.create_server(("127.0.0.1", 0)) as port:
        dgnn_nb.fit("dgnn-plus", data, out=f"{folder}/run")
        command = [sys.executable, "-m", "gunicorn", "serve:app", *OPTIONS.split()]
        server = subprocess.Popen(
            [*command, f"--bind=fd://{port.fileno()}"],
            cwd=ROOT / "nbs" / "guide",
            env=os.environ | {"RUN": f"{folder}/run", "HOME": folder},
            pass_fds=[port.fileno()],
        )
        try:
            new = marketplace(EVENTS, seed=8)["interactions"].tail(1000)
            return load(port.getsockname(), data.users, new)
        finally:
            server.terminate()
            server.wait()


if __name__ == "__main__":
    study = Study(sys.argv[1] if sys.argv[1:] else ROOT / "reports", "http")
    record = study.measure(measure, [], events=EVENTS, rate=RATE, seconds=SECONDS)
    caption = (
        f"Two preloaded workers and the client on one machine; {EVENTS:,} made-up events; a top 10 "
        f"for a random user; one update of 1,000 events. On {record['provenance']['hardware']}."
    )
    print(study.table(pd.DataFrame([record["result"]]).set_index("requests"), caption, digits=1))
