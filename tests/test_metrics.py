"""The evaluator against scikit-learn and PyG, on seeded random cases."""

from itertools import permutations

import numpy as np
import pytest
import torch
from sklearn.metrics import ndcg_score, top_k_accuracy_score
from torch_geometric.metrics import LinkPredHitRatio, LinkPredPrecision, LinkPredRecall

from dgnn_nb.data.dataset import TEST, Dataset, text_index
from dgnn_nb.evaluation import CUTOFFS, Evaluator
from dgnn_nb.models.scorers import DotScorer
from dgnn_nb.serving.top_k import top_k


def random_case(seed, items, one_each=False):
    """Each user has 6 seen items and up to 25 test items; the scores lean towards those."""
    rng, users = np.random.default_rng(seed), 40
    pairs, part = [], []
    for user in range(users):
        held = 1 if one_each else rng.integers(0, 26)
        pairs += [(user, v) for v in rng.choice(items, 6 + held, replace=False)]
        part += [0] * 5 + [1] + [TEST] * held
    ids = (text_index(list(map(str, range(n)))) for n in (users, items))
    data = Dataset("random", *ids, np.array(pairs), np.array(part, np.uint8))
    scores = rng.normal(size=(users, items)).astype(np.float32)
    scores[*data.pairs.T] += 1.5
    return data, scores, DotScorer(torch.eye(users), torch.tensor(scores.T))


@pytest.mark.parametrize(("seed", "items"), [(0, 60), (1, 300), (2, 4001)])
def test_full_ranking(seed, items):
    data, scores, scorer = random_case(seed, items)
    ours, truth = Evaluator(data, "test", "full")(scorer), np.zeros_like(scores)
    truth[*data.select("test").T] = 1
    scores[*data.select("train", "valid").T] = -1e9
    scored = truth.any(1)
    for k in CUTOFFS:
        assert ours[f"NDCG@{k}"] == pytest.approx(ndcg_score(truth[scored], scores[scored], k=k))
        peers = {"HR": LinkPredHitRatio, "Recall": LinkPredRecall, "Precision": LinkPredPrecision}
        for name, peer in peers.items():
            metric = peer(k)
            metric.update(torch.tensor(scores).topk(k).indices, torch.tensor(data.select("test").T))
            assert ours[f"{name}@{k}"] == pytest.approx(metric.compute().item(), abs=1e-6)


@pytest.mark.parametrize("seed", range(3))
def test_sampled_ranking(seed):
    data, scores, scorer = random_case(seed, 300, one_each=True)
    evaluator = Evaluator(data, "test", "sampled")
    lists = np.take_along_axis(scores, np.c_[data.select("test")[:, 1], evaluator.negatives], 1)
    ours, first = evaluator(scorer), np.zeros(len(lists), int)
    for k in CUTOFFS:
        assert ours[f"NDCG@{k}"] == pytest.approx(ndcg_score(np.eye(101)[first], lists, k=k))
        assert ours[f"HR@{k}"] == pytest.approx(
            top_k_accuracy_score(first, lists, k=k, labels=range(101))
        )


@pytest.mark.parametrize("seed", range(20))
def test_top_k_is_a_stable_sort(seed):
    rng = np.random.default_rng(seed)
    n, k = int(10 ** rng.uniform(0, 4.5)), int(rng.integers(1, 40))
    scores = torch.tensor(rng.normal(size=(3, n)).round(int(rng.integers(0, 4)))).float()
    expected = scores.sort(dim=1, descending=True, stable=True).indices[:, :k]
    assert torch.equal(top_k(scores, k)[1], expected)


@pytest.mark.parametrize("seed", range(12))
def test_ties_count_by_their_mean_over_every_way_to_break_them(seed):
    rng, rest = np.random.default_rng(seed), [3, 8, 18][seed % 3]  # so many are surely ahead
    scores = np.r_[rng.integers(0, 3, 6), np.full(rest, 9), -9].astype(np.float32)
    pairs = np.array([[0, len(scores) - 1], *([0, v] for v in range(rng.integers(1, 5)))])
    part = np.array([0] + [TEST] * (len(pairs) - 1), np.uint8)
    ids = (text_index(list(map(str, range(n)))) for n in (1, len(scores)))
    evaluate = Evaluator(Dataset("ties", *ids, pairs, part), "test", "full")
    orders = np.array([[*order, *[0] * (rest + 1)] for order in permutations(range(6))])
    every = Dataset(
        "orders",
        text_index(list(map(str, range(len(orders))))),
        text_index(list(map(str, range(len(scores))))),
        np.concatenate([pairs + np.array([user, 0]) for user in range(len(orders))]),
        np.tile(part, len(orders)),
    )
    broken = DotScorer(torch.eye(len(orders)), torch.tensor((scores + orders / 10).T).float())
    found = evaluate(DotScorer(torch.ones(1, 1), torch.tensor(scores).unsqueeze(1)))
    assert found == pytest.approx(Evaluator(every, "test", "full")(broken))
