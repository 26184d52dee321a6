"""An installed package, away from the checkout, can reproduce the demo."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

ROOT = Path(__file__).parents[1]


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A git repository of the working tree, so that nothing is built inside the checkout."""
    folder = tmp_path_factory.mktemp("source")
    for name in ("dgnn_nb", "nbs"):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    (folder / "data").mkdir()
    for name in (
        "settings.ini",
        "setup.py",
        "pyproject.toml",
        "MANIFEST.in",
        "README.md",
        "LICENSE",
        "data/sources.tsv",
    ):
        shutil.copy(ROOT / name, folder / name)
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for words in (["init", "-q"], ["add", "."], ["commit", "-qm", "Test", "--no-gpg-sign"]):
        subprocess.run([*git, *words], cwd=folder, check=True)
    return folder


def install(what, target):
    options = ["-q", "--no-deps", "--no-index", "--no-build-isolation", "--no-compile"]
    subprocess.run(
        [sys.executable, "-m", "pip", "install", *options, "--target", target, what], check=True
    )
    return {path.relative_to(target) for path in (target / "dgnn_nb").rglob("*")}


def test_a_wheel_and_a_git_install_reproduce_the_demo(source, tmp_path):
    from_git = install(f"git+{source.as_uri()}", tmp_path / "from-git")
    subprocess.run(
        [sys.executable, "-m", "build", "-n", "-o", tmp_path],
        cwd=source,
        check=True,
        capture_output=True,
    )
    site = tmp_path / "site"
    assert install(next(tmp_path.glob("*.whl")), site) == from_git

    where = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(site)}, "text": True}
    found = subprocess.check_output(
        [sys.executable, "-c", "import dgnn_nb; print(dgnn_nb.__file__)"], **where
    )
    assert found.startswith(str(site))
    written = subprocess.check_output([site / "bin" / "dgnn", "reproduce"], **where).split()
    assert {"out/demo/results.md", "out/demo/results.png"} <= set(written)
    hits = pd.read_csv(tmp_path / "out/demo/results.csv", index_col="model")["sampled HR@10"]
    assert hits["dgnn"] > 2 * hits["popularity"]
    claims = pd.read_csv(tmp_path / "out/demo/claims.csv", index_col="claim")["verdict"]
    assert (claims["Propagation helps"], claims["K = 8 is best"]) == ("unclear", "not run")
    flat = pd.read_csv(tmp_path / "out/demo/hyperparameters.csv", index_col=1).loc["layers 0"]
    assert flat["gap in NDCG@10"] < 0 and flat["note"] == "not converged" and pd.isna(flat["p"])

    table = (tmp_path / "out/demo/results.md").read_text()
    (tmp_path / "out/demo/results.md").unlink()
    where["env"]["PYTHONPATH"] = str(tmp_path / "from-git")
    words = "reproduce", "--only", "results", "--redraw"
    subprocess.run([tmp_path / "from-git" / "bin" / "dgnn", *words], check=True, **where)
    assert (tmp_path / "out/demo/results.md").read_text() == table
