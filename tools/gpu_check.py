"""Checks the GPU path on this machine's card, and writes what it found into a folder.

python tools/gpu_check.py FOLDER
"""

import os
import subprocess
import sys
import time
from pathlib import Path

import torch

from dgnn_nb import InputError
from dgnn_nb.studies.reproduction import reproduce
from dgnn_nb.training.provenance import hardware, provenance

TESTS = Path(__file__).resolve().parents[1] / "tests" / "test_gpu.py"


def run(experiment: str, folder: Path) -> str:
    "Why the experiment failed; empty if it did not."
    try:
        reproduce("gpu", [experiment], folder)
    except InputError as error:
        return str(error)
    return ""


def main(folder: Path) -> int:
    if not torch.cuda.is_available():
        sys.exit("torch sees no GPU here.")
    start, usual = time.perf_counter(), os.environ.copy()
    os.environ["OMP_NUM_THREADS"] = "1"  # the tests and the models run side by side
    command = [sys.executable, "-m", "pytest", "-q", "-n", "auto", "--maxprocesses", "8", TESTS]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as tests:
        failures = [run("models", folder)]
        printed = tests.communicate()[0]
    print(printed)
    os.environ.clear()
    os.environ.update(usual)
    failures += [run(timed, folder) for timed in ("speed", "default")]  # on a card that is idle

    about = provenance(torch.device("cuda"))
    lines = [
        "# The GPU check",
        f"- Hardware: {about['hardware']}, beside {hardware(torch.device('cpu'))}.\n"
        f"- Python {about['python']}, torch {about['torch']}, commit {about['commit']}.\n"
        f"- `tests/test_gpu.py`: {printed.strip().splitlines()[-1]}.\n"
        f"- The whole check took {time.perf_counter() - start:.0f} s.",
        "The tables are [each model against the CPU](models.md), [DGNN's speed](speed.md) and "
        "[the default model's](default-times.md).",
        *filter(None, failures),
    ]
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "README.md").write_text("\n\n".join(lines) + "\n", encoding="utf-8")
    return tests.returncode or any(failures)


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])) if len(sys.argv) == 2 else __doc__)
