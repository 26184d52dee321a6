"""Properties of the knowledge-graph and typed-graph baselines, on seeded random graphs."""

import numpy as np
import pytest
import torch

from dgnn_nb.baselines.han import meta_path_edges
from dgnn_nb.baselines.kgnn_ls import KGNNLS, KGNNLSSettings
from dgnn_nb.baselines.parts.knowledge import Triples, knowledge_graph
from dgnn_nb.baselines.ripplenet import ripple_sets
from dgnn_nb.data.dataset import Dataset, text_index
from dgnn_nb.data.synthetic import planted
from dgnn_nb.graph import build_graph

SEEDS = pytest.mark.parametrize("seed", range(5))


def tangled(seed):
    """Items may be tails, and some items have no fact and some users no item."""
    rng = np.random.default_rng(seed)
    pairs = np.unique(rng.integers([7, 9], size=(14, 2)), axis=0)
    facts = np.unique(rng.integers([13, 3, 13], size=(16, 3)), axis=0)
    users, items, entities, relations = (text_index(map(str, range(n))) for n in (8, 9, 4, 3))
    part = np.zeros(len(pairs), np.uint8)
    return Dataset(
        "t", users, items, pairs, part, facts=facts, entities=entities, relations=relations
    )


@SEEDS
def test_a_sample_covers_a_nodes_triples_evenly(seed):
    torch.manual_seed(seed)
    graph, k = Triples(torch.randint(12, (3, 60)), 14, 12), 5
    for node, rows in enumerate(graph.around(torch.arange(14), k)):
        counts = rows.bincount(minlength=len(graph.head))[graph.head == node]
        assert counts.sum() == k and counts.max() - counts.min() <= 1


@SEEDS
def test_a_large_ripple_set_is_the_whole_set(seed):
    data = tangled(seed)
    graph, pairs = knowledge_graph(data), torch.tensor(data.train.T)
    sets = ripple_sets(graph, pairs, hops=3, size=64)
    for user, hops in zip(pairs[0].unique(), sets.transpose(0, 1), strict=True):
        reached = pairs[1, pairs[0] == user]
        for rows in hops:
            assert torch.equal(rows.unique(), torch.isin(graph.head, reached).nonzero().flatten())
            reached = graph.tail[rows]


@SEEDS
@pytest.mark.parametrize("layers", [1, 2])
def test_kgnn_ls_ranks_as_its_recursion_says(seed, layers):
    torch.manual_seed(seed)
    model = KGNNLS(tangled(seed), KGNNLSSettings(dim=3, neighbours=3, layers=layers))
    net = model.network
    for weight in net.parameters():
        torch.nn.init.normal_(weight)

    def state(user, node, depth):
        if not depth:
            return net.entities[node]
        weights = (net.relations[net.trees.relation[node]] @ user).softmax(0)
        near = weights @ torch.stack([state(user, j, depth - 1) for j in net.trees.tail[node]])
        out = net.layers[depth - 1](state(user, node, depth - 1) + near)
        return out.tanh() if depth == layers else out.relu()

    expected = torch.stack([net.users[1] @ state(net.users[1], v, layers) for v in range(9)])
    torch.testing.assert_close(model.scorer().all_items(torch.tensor([1]))[0], expected)


def test_meta_paths_stay_linear_in_a_large_category():
    data = planted(users=50, items=20_000, tastes=2)  # 10^8 pairs of items share a category
    edges = meta_path_edges(build_graph(data), 3)["item", "item_relation_item", "item"]
    assert edges[1].bincount().max() <= 4
    tails = torch.tensor(data.facts[:, 2]).view(3, -1)
    assert (tails[:, edges[0]] == tails[:, edges[1]]).any(0).all()
