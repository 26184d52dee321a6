"""What `dgnn-paths` promises beyond the contract of all models."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
import torch

import dgnn_nb
from dgnn_nb.data.synthetic import planted
from dgnn_nb.models.paths.histories import draw_targets, histories, view_of
from dgnn_nb.models.paths.model import DGNNPaths, DGNNPathsSettings, score

TIMED = planted(users=48, items=96, per_user=6, tastes=4).for_training()
UNTIMED = replace(TIMED, times=None)
SWITCHES = [name for name, x in DGNNPathsSettings() if x is True]
CLOSE = {"rtol": 1e-4, "atol": 1e-4}


def untrained(data, **settings):
    torch.manual_seed(0)
    return DGNNPaths(data, DGNNPathsSettings(**settings)).eval()


@torch.no_grad()
def all_scores(model):
    users = torch.arange(model.n_users, device=next(model.parameters()).device)
    return model.scorer().all_items(users).cpu()


@pytest.mark.parametrize("user", range(6))
@torch.no_grad()
def test_hidden_edges_leave_no_trace(user):
    network, users = untrained(UNTIMED).network, torch.tensor([user])
    own, hidden, _ = draw_targets(network.graph, users)
    view = view_of(network.graph, own.edge[hidden])
    who = histories(network.graph, view, users)
    starts, items = network.starts(view, who), torch.arange(UNTIMED.n_items)
    in_a_step = score(network.users(view, starts, who), network.items(view, starts, items))

    kept = view.visible.bool().numpy()
    assert not kept.all()
    without = replace(UNTIMED, pairs=UNTIMED.pairs[kept], part=UNTIMED.part[kept])
    torch.testing.assert_close(in_a_step[0], all_scores(untrained(without))[user], **CLOSE)


@cache
def briefly_trained(*off):
    settings = dict.fromkeys(off, False)
    return all_scores(dgnn_nb.fit("dgnn-paths", TIMED, epochs=1, batch_size=64, **settings).model)


@pytest.mark.parametrize("switch", SWITCHES)
def test_each_switch_changes_the_model(switch):
    assert briefly_trained(switch).isfinite().all()
    assert not torch.allclose(briefly_trained(switch), briefly_trained(), rtol=0, atol=1e-4)


def test_ignoring_times_equals_having_none_or_equal_ones():
    expected = all_scores(untrained(UNTIMED))
    assert torch.equal(all_scores(untrained(TIMED, times=False)), expected)
    assert torch.equal(all_scores(untrained(replace(TIMED, times=0 * TIMED.times))), expected)


def test_the_unit_of_time_does_not_matter():
    other = replace(TIMED, times=1e9 + 86400 * TIMED.times)
    assert torch.equal(all_scores(untrained(other)), all_scores(untrained(TIMED)))


def test_blocks_and_runs_do_not_change_scores(monkeypatch):
    data = planted(users=130, items=2500, per_user=6).for_training()
    whole, cut = untrained(data), untrained(data, block=7)
    expected = all_scores(whole)
    monkeypatch.setattr("dgnn_nb.models.paths.model.RUN", 7000)
    torch.testing.assert_close(all_scores(cut), expected, **CLOSE)
    users, items = torch.randint(130, (300,)), torch.randint(2500, (300, 3))
    with torch.no_grad():
        pairs = cut.scorer().pairs(users, items)
    torch.testing.assert_close(pairs, expected[users].gather(1, items), **CLOSE)


@cache
def fitted():
    return dgnn_nb.fit("dgnn-paths", planted(users=120, items=120, tastes=4), epochs=4)


@pytest.mark.parametrize(("items", "friends"), [([1, 5, 9], []), ([], [1, 5, 9]), ([1], [5])])
def test_a_newcomer_gets_the_taste_of_their_items_and_friends(items, friends):
    scores = (
        fitted()
        .scorer.scores_for_newcomer(
            *(torch.tensor(x).long().to(fitted().device) for x in (items, friends))
        )
        .cpu()
    )
    scores[items] = -torch.inf
    assert (scores.topk(10).indices % 4 == 1).sum() >= 7


def test_a_newcomer_of_whom_nothing_is_known_gets_popular_items():
    nothing = torch.tensor([]).long().to(fitted().device)
    best = fitted().scorer.scores_for_newcomer(nothing, nothing).cpu().topk(10).indices
    degree = np.bincount(fitted().run.data.train[:, 1])
    assert degree[best].min() > np.median(degree)


def test_the_evidence_adds_up_to_the_score():
    table = fitted().explain("user-1", "item-41", top=100)
    kinds = {"summary", "evidence", "friend", "item", "user", "relation", "memory unit"}
    assert set(table["kind"]) == kinds
    total = table.loc[table["kind"] == "evidence", "weight"].sum()
    assert total == pytest.approx(all_scores(fitted().model)[1, 41].item(), abs=1e-4)


def test_it_learns_what_comes_next():
    """Everyone walks round one ring of items, so only order tells the next from the one before."""
    user, step = np.divmod(np.arange(200 * 7), 7)
    ring = planted(users=200, items=40)
    data = replace(
        ring,
        pairs=np.stack([user, (user + step) % 40], 1),
        part=(step == 6).astype(np.uint8),
        times=step.astype(float),
        protocol="full",
    )
    with_times, without = (
        dgnn_nb.fit("dgnn-paths", data, epochs=4, times=times).history["NDCG@5"].max()
        for times in (True, False)
    )
    assert with_times > 0.95 and without < 0.9


def test_the_order_of_a_file_with_coarse_times_is_not_learned():
    """Pure noise, sorted by item, with one date a user. Chance is a recall of about 0.1."""
    pairs = np.argwhere(np.random.default_rng(0).random((300, 200)) < 0.05)
    table = pd.DataFrame(pairs, columns=["user", "item"]).assign(time=pairs[:, 0] % 7)
    model = dgnn_nb.fit("dgnn-paths", dgnn_nb.read_dataset(table), epochs=3, refit=False)
    assert 0.04 < model.evaluate()["Recall@20"].item() < 0.2
