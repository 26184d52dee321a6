"""`dgnn_nb.nn` on graphs of any shape, against the equations written out."""

import pickle

import pytest
import torch
from torch_geometric.nn import HeteroConv, MessagePassing

from dgnn_nb.nn import GumbelTopK, MemoryConv

SEEDS = pytest.mark.parametrize("seed", range(5))


@SEEDS
@pytest.mark.parametrize("edges", [0, 30])
def test_memory_conv_is_the_mean_of_eq_3_over_each_nodes_edges(seed, edges):
    torch.manual_seed(seed)
    conv, x = MemoryConv(3, units=2), {"a": torch.randn(7, 3), "b": torch.randn(12, 3)}
    index = {(s, "to", t): torch.randint(6, (2, edges)) for s, t in ("ab", "ba", "aa")}
    found = HeteroConv(dict.fromkeys(index, conv))(x, index)
    expected = {kind: torch.zeros_like(states) for kind, states in x.items()}
    for (source, _, target), edge_index in index.items():
        for s, t in edge_index.T:
            eta = torch.nn.functional.leaky_relu(conv.gate(x[target][t]), 0.2)
            message = (eta.view(-1, 1, 1) * conv.units).sum(0) @ x[source][s]
            expected[target][t] += message / (edge_index[1] == t).sum()
    assert isinstance(conv, MessagePassing)
    torch.testing.assert_close(found, expected)


def test_memory_conv_resets_and_pickles():
    conv, x, edges = MemoryConv(3), torch.randn(4, 3), torch.tensor([[0, 1], [1, 2]])
    copy = pickle.loads(pickle.dumps(conv))
    assert torch.equal(copy(x, edges), conv(x, edges))
    conv.reset_parameters()
    assert not any(map(torch.equal, conv.parameters(), copy.parameters()))


@SEEDS
@pytest.mark.parametrize("k", [1, 3, 50])
def test_gumbel_top_k_on_unsorted_groups(seed, k):
    torch.manual_seed(seed)
    index, logits = 2 * torch.randint(9, (40,)), (3 * torch.randn(40)).round().requires_grad_()
    best, drawn = GumbelTopK(k).eval()(logits, index), GumbelTopK(k, 0.01)(logits, index)
    assert set(best.tolist()) <= {0, 1} and (drawn >= 0).all()
    for group in index.unique():
        own, count = index == group, min(k, int((index == group).sum()))
        assert torch.equal(
            logits[own & (best > 0)].sort().values, logits[own].sort().values[-count:]
        )
        assert drawn[own].sum().item() == pytest.approx(count, abs=1e-4)
    assert torch.autograd.grad(drawn @ torch.randn(40), logits)[0].isfinite().all()


@pytest.mark.parametrize("training", [True, False])
def test_gumbel_top_k_with_no_edges_or_absent_ones(training):
    top_k, index = GumbelTopK(2).train(training), torch.tensor([0, 0, 0, 1])
    assert top_k(torch.zeros(0), index[:0]).tolist() == []
    assert top_k(torch.tensor([1, -torch.inf, 0, -torch.inf]), index).tolist() == [1, 0, 1, 0]
