"""The README's headline figures are those in reports/."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from dgnn_nb.studies.reproduction import plan, written_by

ROOT = Path(__file__).parents[1]
README = (ROOT / "README.md").read_text(encoding="utf-8")


def report(name):
    return pd.read_csv(ROOT / "reports" / f"{name}.csv", index_col=0)


def test_accuracy():
    rows = [line.split("|")[1:-1] for line in README.splitlines() if line.startswith("| `")]
    assert len(rows) == 6
    for data, metric, *said in ([cell.strip(" `") for cell in row] for row in rows):
        table = report(f"results-{data}")
        model = "dgnn" if metric.startswith("sampled") else "dskreg"
        (paper,) = table.filter(like=f"paper's {metric.split()[1]}").loc[model]
        ours = report("defaults").loc[data].set_index("model")[metric]
        bare = ours.filter(like="without")  # the like-for-like row, where there is one
        expected = [paper, ours[model], bare.item() if len(bare) else ours["dgnn-plus"]]
        assert [float(cell) for cell in said] == pytest.approx(expected, abs=5.1e-4)


@pytest.mark.parametrize("name", plan("paper"))
def test_every_row_has_the_seeds_that_the_profile_asks_for(name):
    asked = plan("paper")[name]
    if asked["notebook"] in ("results", "sparsity"):
        assert report(name)["seeds"].to_dict() == asked["models"]
    elif asked["notebook"] in ("variants", "sweeps"):
        seeds, datasets = report(name)["seeds"], np.atleast_1d(asked["dataset"])
        expected = dict(zip(datasets, np.broadcast_to(asked["seeds"], len(datasets)), strict=True))
        assert (seeds == seeds.index.map(expected)).all()
    elif asked["notebook"] != "claims":
        tables = [x for x in written_by(name, "paper", ROOT / "reports") if x.suffix == ".md"]
        assert tables and not any("not run" in x.read_text(encoding="utf-8") for x in tables)


def test_backtests():
    table, ratios = report("backtest-rivals").query("group == 'returning users'"), []
    for data, clear in ("complete-journey", "yes"), ("ciao-log", "no"):
        nearest = table.loc[data].nsmallest(1, "times").iloc[0]
        assert f" {nearest['times']:.2f} times " in README and nearest["clear"] == clear
        whole = report(f"backtest-{data}").loc["returning users"].set_index("model")["NDCG@10"]
        ratios.append(whole["dgnn-plus"] / nearest["its score"])
    assert "the same rivals are {:.2f} and {:.2f}.".format(*ratios) in README


def test_public_splits():
    table = report("public-splits")
    ratio, inputs = table["dgnn-plus"] / table["published"], table["inputs"]
    assert (ratio[["douban-book", "yelp-social"]] > 1).all()
    assert ratio[["gowalla", "yelp2018", "lastfm-kg"]].between(0.97, 1.03).all()
    lead = 100 * (ratio[inputs == "as the published models'"] - 1)
    assert f" {lead.min():.0f} to {lead.max():.0f}% above " in README


def test_speed():
    epoch, largest = report("speed").loc["epoch, default"], report("speed-default")["10,000,000"]
    ratios, one = report("recbole")["times faster"], 1000 * largest["one user's top 10"]
    assert (
        f"{epoch['seconds']:.2f} s, which is {epoch['times faster than per edge']:.0f} " in README
    )
    assert f"{ratios.min():.1f} to {ratios.max():.0f} times faster" in README
    assert f"{largest['fit']:.0f} s and {largest['fit, peak GiB']:.1f} GiB" in README
    assert f"top 10 in {one:.1f} ms" in README
