"""Carries the records in reports/ over a move or a rename, without training them again.

    python tools/carry_over.py COMMIT

COMMIT holds the code that the records stand for. Every distinct model and settings among them
trains briefly under that code and under the working tree's. Where each loss, validation metric
and score agrees to rounding, the records get the digest of today's code. The others are left,
and `dgnn reproduce` runs them again. A short run cannot see an edit that takes effect late in
training, so use this only for a change that is meant to compute the same.
"""

import json
import logging
import os
import pickle
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

ROOT = Path(__file__).resolve().parents[1]
TOLERANCE = 1e-3  # of the size of what is compared; float32 sums in another order stay within it


def short_runs(folder: Path, side: int) -> None:
    "Run the jobs in `folder`, through the public interface of whichever package is on the path."
    import dgnn_nb

    logging.getLogger("dgnn_nb").addFilter(lambda note: note.levelno > logging.INFO)
    data, results = dgnn_nb.load_dataset("demo"), []
    for names, settings in json.loads((folder / "jobs.json").read_text()):
        fitted = dgnn_nb.fit(names[side], data, device="cpu", **settings)
        history = fitted.history.drop(columns=["epoch", "train_seconds"])
        best = fitted.recommend(k=20)["score"].to_numpy()
        results.append((history.pop("loss").to_numpy(), history.to_numpy(), best - best.mean()))
    (folder / "results").write_bytes(pickle.dumps(results))


def run_under(package: Path, folder: Path) -> list[tuple[np.ndarray, ...]]:
    environment = os.environ | {"PYTHONPATH": str(package), "OMP_NUM_THREADS": "1"}
    subprocess.run(
        [sys.executable, __file__, "--run", folder, str(int(package == ROOT))],
        env=environment,
        check=True,
    )
    return pickle.loads((folder / "results").read_bytes())


def distance(old: tuple[np.ndarray, ...], new: tuple[np.ndarray, ...]) -> float:
    pairs = list(zip(old, new, strict=True))
    if any(a.shape != b.shape for a, b in pairs):
        return np.inf
    return max(float(np.linalg.norm(a - b) / (np.linalg.norm(a) + 1e-12)) for a, b in pairs)


def main(commit: str) -> None:
    from dgnn_nb.studies.records import code_of, read_record, write_record

    stale: dict[str, dict[Path, dict]] = {}
    for path in sorted((ROOT / "reports" / "records").glob("*.*.json")):
        record = read_record(path) or {}
        is_backtest = "window" in record  # the short run below says nothing of its lists
        if not is_backtest and record.get("code") not in (None, code_of(record["model"])):
            short = {"epochs": 3, "batch_size": 1024, "refit": False}
            names = [json.loads(path.read_bytes())["model"], record["model"]]  # then, and now
            job = [names, record["settings"] | record["training"] | short]
            stale.setdefault(json.dumps(job, sort_keys=True), {})[path] = record
    with TemporaryDirectory() as scratch:
        folder, git = Path(scratch), ["git", "-C", ROOT]
        archive = subprocess.check_output([*git, "archive", commit, "dgnn_nb", "data"])
        subprocess.run(["tar", "-xC", folder], input=archive, check=True)
        (folder / "jobs.json").write_text(f"[{','.join(stale)}]")
        gaps = map(distance, run_under(folder, folder), run_under(ROOT, folder))
    for records, gap in zip(stale.values(), gaps, strict=True):
        for path, record in records.items():
            print(f"{'carried' if gap <= TOLERANCE else 'left'}\t{gap:.1e}\t{path.name}")
            if gap <= TOLERANCE:
                rest = {key: x for key, x in record.items() if key not in ("format", "fingerprint")}
                largest = max(float(f"{gap:.1e}"), record.get("carried_over", 0.0))
                write_record(
                    path, rest | {"code": code_of(record["model"]), "carried_over": largest}
                )


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    short_runs(Path(sys.argv[2]), int(sys.argv[3])) if sys.argv[1] == "--run" else main(sys.argv[1])
