"""Faults that other recommender libraries have shipped, each with its right result."""

import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch

import dgnn_nb
from dgnn_nb.data.dataset import TEST, Dataset, text_index
from dgnn_nb.data.negatives import SortedRows
from dgnn_nb.data.synthetic import planted, toy
from dgnn_nb.evaluation import Evaluator, metrics
from dgnn_nb.forecasting import bpr_loss
from dgnn_nb.models.contract import Batch
from dgnn_nb.models.dgnn.model import DGNN, DGNNSettings
from dgnn_nb.models.scorers import DotScorer
from dgnn_nb.training.trainer import triples

DATA = planted(users=60, items=80, tastes=4)


def dataset(users, items, pairs, part):
    ids = (text_index(list(map(str, range(n)))) for n in (users, items))
    return Dataset("probe", *ids, np.array(pairs), np.array(part, np.uint8))


def frame(rows, columns=("user", "item")):
    return pd.DataFrame(rows, columns=list(columns))


def test_the_negative_sampler_ends_when_a_user_has_every_item():
    data = dataset(2, 3, [[0, 0], [0, 1], [0, 2], [1, 0]], [0] * 4)
    assert triples(SortedRows(data.train, 2, 3))[0].tolist() == [1]
    assert dgnn_nb.fit("dgnn", data, epochs=2).recommend()["user"].tolist() == ["1", "1"]


@pytest.mark.parametrize("protocol", ["sampled", "full"])
@pytest.mark.parametrize(("value", "expected"), [(1, 10 / 101), (torch.nan, 0), (-torch.inf, 0)])
def test_ties_do_not_inflate_a_metric(protocol, value, expected):
    constant = DotScorer(torch.ones(1, 1), torch.full((101, 1), float(value)))
    found = Evaluator(dataset(1, 101, [[0, 0]], [TEST]), "test", protocol)(constant)
    assert found["HR@10"] == pytest.approx(expected)


def test_the_ideal_of_ndcg_counts_unfound_items():
    ndcg = metrics(torch.tensor([0, 0]), torch.tensor([1, 9]), 3)["NDCG"]
    assert ndcg.item() == pytest.approx(0.613, abs=5e-4)


def test_ndcg_is_at_most_one():
    assert metrics(torch.tensor([0, 0, 0]), torch.tensor([1, 2, 3]), 2)["NDCG"].item() == 1


@pytest.mark.parametrize("protocol", ["sampled", "full"])
def test_a_user_with_no_held_out_item_is_left_out(protocol):
    data = dataset(2, 30, [[0, 1], [1, 29]], [0, TEST])
    later = DotScorer(torch.ones(2, 1), torch.arange(30.0).unsqueeze(1))
    assert Evaluator(data, "test", protocol)(later)["NDCG@5"] == 1


def test_negatives_are_distinct_and_fixed():
    data = dataset(1, 105, [[0, 4], [0, 70]], [0, TEST])
    first = Evaluator(data, "test", "sampled").negatives
    torch.manual_seed(99)
    assert torch.equal(first, Evaluator(data, "test", "sampled").negatives)
    assert len(set(first[0].tolist()) - {4, 70, -1}) == 100


def test_the_test_file_does_not_change_the_scores():
    likes = frame(DATA.train.astype(str))
    tests = (
        frame([["0", "5"], ["1", "7"]]),
        frame([["2", "9"], ["new", "5"], *likes.to_numpy()[:9]]),
    )
    one, other = (dgnn_nb.fit("dgnn", dgnn_nb.read_dataset(likes, test=t), epochs=3) for t in tests)
    assert one.recommend().equals(other.recommend())


def test_ids_come_back_as_written(tmp_path):
    ids = ["007", "7", "NA", "1e3", "Zoë"]
    frame(zip(ids, ids, strict=True)).to_csv(tmp_path / "likes.csv", index=False)
    dgnn_nb.fit("popularity", dgnn_nb.read_dataset(tmp_path / "likes.csv"), out=tmp_path / "run")
    lists = dgnn_nb.load_model(tmp_path / "run").recommend()
    assert set(lists["user"]) == set(lists["item"]) == set(ids)


def test_a_repeated_row_is_one_interaction():
    data = dgnn_nb.read_dataset(frame([["a", "x"], ["a", "x"], ["b", "y"]]))
    assert dgnn_nb.fit("popularity", data).recommend("b")["score"].tolist() == [1]


def test_only_items_are_ranked_or_drawn():
    facts = frame([[f"i{k % 3}", "r", f"e{k}"] for k in range(7)], ("head", "relation", "tail"))
    data = dgnn_nb.read_dataset(frame([[f"u{k}", f"i{k}"] for k in range(3)]), triples=facts)
    assert data.n_entities == 10
    assert SortedRows(data.train, 3, data.n_items).draw_absent(torch.zeros(999).long()).max() == 2
    assert set(dgnn_nb.fit("dgnn", data, epochs=1).recommend()["item"]) == {"i0", "i1", "i2"}


def test_the_loss_does_not_overflow():
    gap = torch.tensor([-200.0], requires_grad=True)
    loss = bpr_loss(gap, torch.zeros(1))
    assert loss.item() == 200 and torch.autograd.grad(loss, gap)[0].item() == -1


@pytest.mark.parametrize("size", [1, 7, 500])
def test_the_loss_is_averaged_once(size):
    same = torch.zeros(size, dtype=torch.long)
    loss = DGNN(toy(), DGNNSettings(weight_decay=0)).loss(Batch(same, same, same))
    assert loss.item() == pytest.approx(np.log(2) / 2, rel=1e-5)


def test_a_checkpoint_needs_no_pickle(tmp_path, monkeypatch):
    model = dgnn_nb.fit("popularity", DATA, out=tmp_path)
    assert {p.suffix for p in tmp_path.glob("[!.]*")} == {".json", ".csv", ".safetensors"}
    for name in ("pickle.load", "pickle.loads", "pickle.Unpickler", "torch.load"):
        monkeypatch.delattr(name)
    assert dgnn_nb.load_model(tmp_path).recommend().equals(model.recommend())


def test_resume_gives_the_same_weights(tmp_path):
    dgnn_nb.fit("dgnn", DATA, out=tmp_path, epochs=2, device="cpu")
    halves = dgnn_nb.fit(out=tmp_path, epochs=4, resume=True, device="cpu").run.selection.last
    whole = dgnn_nb.fit("dgnn", DATA, epochs=4, device="cpu").run.selection.last
    assert all(torch.equal(whole[name], halves[name]) for name in whole)


def test_the_best_epoch_is_the_one_kept():
    def fit(**settings):
        return dgnn_nb.fit("dgnn", DATA, device="cpu", **settings)

    long = fit(patience=5)
    best = long.run.selection.best_epoch
    assert len(long.history) == best + 5 and long.history["NDCG@10"].idxmax() == best - 1
    assert long.evaluate().equals(fit(epochs=best).evaluate())
    assert long.evaluate().equals(fit(epochs=best + 2).evaluate())


def test_a_seed_fixes_the_result_across_processes():
    program = (
        "import dgnn_nb; data = dgnn_nb.load_dataset('demo');"
        "print(dgnn_nb.fit('dgnn', data, seed=3, epochs=2, device='cpu').recommend().to_csv())"
    )
    one, other = (
        subprocess.check_output(
            [sys.executable, "-c", program],
            env=os.environ | {"PYTHONHASHSEED": salt, "OMP_NUM_THREADS": "2"},
        )
        for salt in "12"
    )
    assert one == other and one.count(b"\n") > 3000


def test_full_ranking_works_in_blocks():
    class Watched(DotScorer):
        most = 0

        def all_items(self, users):
            self.most = max(self.most, len(users) * len(self.item_vectors))
            return super().all_items(users)

    data = dataset(200, 250_000, [[u, 249_999] for u in range(200)], [TEST] * 200)
    scorer = Watched(torch.ones(200, 1), torch.arange(250_000.0).unsqueeze(1))
    assert Evaluator(data, "test", "full")(scorer)["NDCG@5"] == 1
    assert scorer.most <= 8_000_000
