"""DSKReG's candidates, sampler and ranking against their definitions, and the sampler in DGNN."""

from collections import Counter
from dataclasses import replace
from itertools import product

import numpy as np
import pytest
import torch

import dgnn_nb
from dgnn_nb.data.candidates import item_candidates, user_candidates
from dgnn_nb.data.dataset import Dataset, text_index
from dgnn_nb.data.synthetic import planted, toy
from dgnn_nb.graph import EDGES, build_graph, in_degree
from dgnn_nb.kernels.switch import using_kernels
from dgnn_nb.kernels.top_k import draw_from_rows
from dgnn_nb.models.contract import Batch
from dgnn_nb.models.dgnn.model import DGNN, DGNNSettings
from dgnn_nb.models.dskreg.model import DSKReG, DSKReGSettings
from dgnn_nb.models.sampler import Sampler
from dgnn_nb.sampling import GumbelTopK, SamplingSettings

KINDS = ["gumbel", "uniform", "l2", "inner"]
SMALL = planted(users=48, items=64, per_user=14, tastes=4)


def with_facts(items, facts):
    """Two users with an item each, and these facts."""
    facts = np.array(facts)
    counts = 2, items, max(facts[:, [0, 2]].max() + 1 - items, 0), facts[:, 1].max() + 1
    users, items, entities, relations = (text_index([str(k) for k in range(n)]) for n in counts)
    pairs, part = np.array([[0, 0], [1, 1]]), np.zeros(2, np.uint8)
    return Dataset(
        "facts", users, items, pairs, part, facts=facts, entities=entities, relations=relations
    )


def random_model(data, seed=0, **settings):
    torch.manual_seed(seed)
    model = DSKReG(data.for_training(), DSKReGSettings(**{"dim": 6, "neighbours": 3} | settings))
    for weights in model.parameters():
        torch.nn.init.normal_(weights, std=0.7)
    return model.eval()


@pytest.mark.parametrize(("seed", "most"), list(product(range(3), (1, 5, 64))))
def test_candidates_are_a_fair_share_of_the_co_interaction_graph(seed, most):
    facts = np.random.default_rng(seed).integers([18, 3, 18], size=(120, 3)).tolist()
    graph = {i: set() for i in range(12)}
    for ends in (facts, [fact[::-1] for fact in facts]):
        for (i, r, t), (j, *other) in product(ends, repeat=2):
            if [r, t] == other and i != j and max(i, j) < 12:
                graph[i].add((r, j))

    neighbour, relation = item_candidates(with_facts(12, facts), most)
    for i, edges in graph.items():
        kept = [(r, j) for r, j in zip(relation[i], neighbour[i], strict=True) if j >= 0]
        assert set(kept) <= edges and len(set(kept)) == len(kept) == min(most, len(edges))
        got, had = Counter(r for r, _ in kept), Counter(r for r, _ in edges)
        assert all(got[r] == had[r] or got[r] >= max(got.values()) - 1 for r in had)


def test_a_hub_neither_explodes_nor_starves_a_rare_relation():
    n = 20_000  # 400 million pairs share the first entity
    facts = [[i, 0, n] for i in range(n)] + [[5, 1, n + 1], [n - 1, 1, n + 1]]
    neighbour, relation = item_candidates(with_facts(n, facts), most=16)
    assert neighbour.shape == (n, 16) and (neighbour >= 0).all()
    assert neighbour[relation == 1].tolist() == [n - 1, 5]
    assert np.bincount(neighbour.ravel()).max() <= 17


def test_a_users_candidates_are_training_items():
    table = user_candidates(SMALL, most=100)
    assert {(u, table[u, c]) for u, c in np.argwhere(table >= 0)} == set(map(tuple, SMALL.train))


@pytest.mark.parametrize(("k", "tau"), list(product((1, 3, 8), (5.0, 0.5, 0.01))))
def test_the_kernel_is_the_literal_soft_top_k(k, tau):
    torch.manual_seed(k)
    slots = torch.randint(-2, 9, (40, 14))
    logits, g = (3 * torch.randn(40, 14).double() for _ in range(2))
    logits = logits.masked_fill(slots < 0, -torch.inf).requires_grad_()

    def results(fused):
        torch.manual_seed(0)
        with using_kernels(fused):
            a, best = (draw_from_rows(GumbelTopK(k, tau).train(x), logits) for x in (True, False))
        return a, best, torch.autograd.grad(a, logits, g)

    torch.testing.assert_close(results(True), results(False))


@pytest.mark.parametrize("kind", ["gumbel", "uniform"])
def test_training_draws_follow_the_relevance(kind):
    torch.manual_seed(0)
    p, n = torch.tensor([0.6, 0.3, 0.1]), 20_000
    sampler = Sampler(kind, 1, SamplingSettings(neighbours=2, temperature=0.01))
    torch.nn.init.ones_(sampler.w)
    slots = torch.tensor([0, 1, 2, -1]).expand(n, -1)
    a = sampler(torch.zeros(n, 1), (p.log().unsqueeze(1), slots)).mean(0)
    p = p if kind == "gumbel" else torch.ones(3) / 3
    x, y = p.roll(1), p.roll(2)
    left_out = x * y / (1 - x) + y * x / (1 - y)
    assert (a[:3] - (1 - left_out)).abs().max() < 0.015 and a[3] == 0


def by_the_equations(model, u, i):
    """One score, neighbour by neighbour."""
    e_u, k = model.users[u], model.settings.neighbours

    def vector(own, neighbours, logits, attention):
        phi = attention.softmax(0)
        drawn = logits.argsort(descending=True)[:k]
        return model.layer(own + sum(phi[j] * neighbours[j] for j in drawn)).tanh()

    filled = model.neighbour[i] >= 0
    e_j, r = model.items[model.neighbour[i][filled]], model.relations[model.relation[i][filled]]
    logits = torch.cat([e_j, r], 1) @ model.for_items.w.flatten()
    item = vector(model.items[i], e_j, logits, r @ e_u)
    e_j = model.items[model.history[u][model.history[u] >= 0]]
    return vector(e_u, e_j, e_j @ model.for_users.w[0], e_j @ e_u) @ item


@pytest.mark.parametrize("facts", [SMALL.facts, SMALL.facts[::3], SMALL.facts[:1]], ids=len)
@torch.no_grad()
def test_full_ranking_is_the_equations(facts):
    model, users = random_model(replace(SMALL, facts=facts)), torch.arange(19)
    scores = model.scorer().all_items(users)
    for u, i in product((0, 18), range(SMALL.n_items)):
        assert abs(scores[u, i] - by_the_equations(model, u, i)) < 1e-4


def test_the_plain_path_of_other_devices_gives_the_same(monkeypatch):
    def results():
        model, batch = random_model(SMALL), Batch(*torch.randint(48, (3, 30)))
        with torch.no_grad():
            scores = model.scorer().all_items(torch.arange(48))
        return scores, *torch.autograd.grad(model.train().loss(batch), list(model.parameters()))

    fused = results()
    for module in ("kernels.top_k", "kernels.slots", "models.dskreg.ranking"):
        monkeypatch.setattr(f"dgnn_nb.{module}.fits_lanes", lambda x: False)
    torch.testing.assert_close(fused, results(), rtol=1e-3, atol=1e-5)
    assert all(gradient.any() for gradient in fused[1:])


@pytest.mark.parametrize("kind", KINDS)
@torch.no_grad()
def test_an_explanation_rebuilds_its_score(kind):
    model = random_model(SMALL, sampler=kind)
    scores = model.scorer().all_items(torch.arange(48))
    for u, i in ((0, 5), (31, 40)):
        vectors, reasons = (
            {"item": model.users[u], "neighbour": model.items[i]},
            model.explain(u, i, SMALL),
        )
        for reason in reasons:
            vectors[reason.kind] = vectors[reason.kind] + reason.weight * model.items[reason.row]
        user, item = (model.layer(x).tanh() for x in vectors.values())
        assert len(reasons) == 6 and abs(user @ item - scores[u, i]) < 1e-4


def test_the_sampler_learns_to_drop_the_noise_relation():
    data = planted(users=200, items=200, tastes=4)
    model = dgnn_nb.fit("dskreg", data, epochs=15, dim=16, device="cpu").model.eval()
    a, shelf = model.draw(None), model.relation == data.relations.get_loc("shelf")
    assert shelf.float().mean() > 0.3 and a[shelf].sum() / a.sum() < 0.1


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("training", [True, False])
def test_dgnn_averages_k_true_neighbours(kind, training):
    torch.manual_seed(0)
    graph = build_graph(SMALL)
    model = DGNN(SMALL, DGNNSettings(sampler=kind, neighbours=3)).train(training)
    rows = {name: [] for name in graph.node_types}
    for name, scale in model.draw().items():
        source, target = EDGES[name]
        weights = model.pools[name](torch.eye(graph[source].num_nodes), scale).detach()
        rows[target].append(weights.clone())
        weights[*graph[source, target].edge_index.flip(0)] = 0
        assert not weights.any()
    for name, parts in rows.items():
        weights, degree = torch.cat(parts, 1), in_degree(graph, name)
        torch.testing.assert_close(weights.sum(1), (degree > 0).float())
        if not (training and kind == "gumbel"):
            assert torch.equal((weights > 0).sum(1), degree.clamp(max=3))


def test_dgnn_with_a_sampler_learns_resumes_and_explains(tmp_path):
    settings = {"sampler": "gumbel", "neighbours": 3, "batch_size": 128, "device": "cpu"}
    before = dgnn_nb.fit("dgnn", SMALL, out=tmp_path, epochs=1, **settings)
    resumed = dgnn_nb.fit("dgnn", SMALL, out=tmp_path, resume=True, epochs=3, **settings)
    unbroken = dgnn_nb.fit("dgnn", SMALL, epochs=3, **settings)
    assert resumed.history["loss"].equals(unbroken.history["loss"])
    assert resumed.recommend(k=3).equals(unbroken.recommend(k=3))
    w = [run.run.selection.last["sampled.sampler.w"] for run in (before, unbroken)]
    assert not torch.equal(*w)
    reasons = unbroken.model.explain(0, 1, SMALL.for_training())
    assert 0 < sum(reason.kind in ("user", "relation") for reason in reasons) <= 3


@pytest.mark.parametrize("name", ["dskreg", "dgnn"])
def test_an_unknown_sampler_is_refused(name):
    with pytest.raises(dgnn_nb.InputError, match=r"sampler='gumble'.*'gumbel'"):
        dgnn_nb.fit(name, toy(), sampler="gumble")
