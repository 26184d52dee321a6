"""The fused CPU kernels against the chapters' readable form."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import wraps

import pytest
import torch

import dgnn_nb
from dgnn_nb import forecasting
from dgnn_nb.aggregation import MemoryLayer
from dgnn_nb.data.synthetic import planted
from dgnn_nb.kernels import lanes, memory_network, preference, switch
from dgnn_nb.kernels.edges import edge_sums
from dgnn_nb.kernels.memory_layer import Shared, fused_update
from dgnn_nb.kernels.slots import FusedAggregator
from dgnn_nb.kernels.sparse import NeighbourSum
from dgnn_nb.kernels.switch import using_kernels
from dgnn_nb.memory import MemoryConv
from dgnn_nb.models.contract import Batch
from dgnn_nb.models.dgnn.model import DGNN, DGNNSettings
from dgnn_nb.training.registry import MODELS, model_class

# Most items have no user, and the items fill neither a tile nor a part.
DATA = planted(users=37, items=1101, per_user=5, friends=1).for_training()
SWITCHES = ("memory", "recalibration", "layer_norm", "social", "facts")


def build(dtype=torch.float64, **settings):
    torch.manual_seed(0)
    model = DGNN(DATA, DGNNSettings(**settings)).to(dtype)
    for weight in model.parameters():  # or every scale is 1 and every shift 0
        weight.data += 0.1 * torch.randn_like(weight)
    return model


def results(model, fused=True):
    user, positive = torch.tensor(DATA.train).T
    weights = [weight for weight in model.parameters() if weight.requires_grad]
    with using_kernels(fused):
        loss = model.loss(Batch(user, positive, positive * 7 % DATA.n_items))
        gradients = torch.autograd.grad(loss, weights, materialize_grads=True)
        return loss, gradients, model.states(), model.scorer().all_items(user[:9])


def test_every_kernel_stands_for_the_present_definitions():
    """After a deliberate edit, change the kernel to match, and give its guard the digest shown."""
    for name in MODELS:
        model_class(name)
    guards = switch.GUARDS.values()
    assert len(guards) >= 9 and all(guard.code.watched for guard in guards)
    assert {x.what: x.digest for x in guards} == {x.what: x.code.digest for x in guards}


@pytest.fixture
def set_threads():
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)


@pytest.mark.parametrize(
    "settings",
    [{}, {"social": False, "facts": False}, {"layer_norm": False, "dim": 7}]
    + [{name: False} for name in SWITCHES]
    + [
        {"dim": dim, "units": units, "layers": layers}
        for dim, units, layers in [(3, 1, 1), (5, 3, 3), (17, 16, 2), (32, 2, 1), (4, 2, 0)]
    ],
    ids=str,
)
def test_values_and_gradients(settings):
    model = build(**settings)
    torch.testing.assert_close(results(model), results(model, False), rtol=1e-9, atol=1e-10)
    assert memory_network.is_fusable(model.network)


def test_single_precision():
    model = build(torch.float32)
    torch.testing.assert_close(results(model), results(model, False), rtol=1e-3, atol=2e-4)


def update(fuse, edges, dtype=torch.float64):
    torch.manual_seed(0)
    layer = MemoryLayer(16, 8).to(dtype)
    inputs = [torch.randn(5003, 16, dtype=dtype, requires_grad=True) for _ in range(edges + 1)]
    pooled = dict(zip(layer.memory, inputs[1:], strict=False))
    a = sum((layer.memory[name].phi(inputs[0], x) for name, x in pooled.items()), 0 * inputs[0])
    out = memory_network.update(layer, inputs[0], pooled) if fuse else layer.update(inputs[0], a)
    leaves = [*inputs, *layer.parameters()]
    return out, torch.autograd.grad(out, leaves, torch.randn_like(out), materialize_grads=True)


@pytest.mark.parametrize("edges", [0, 1, 2])
def test_gradients_reach_the_pooled_neighbours(edges):
    torch.testing.assert_close(update(True, edges), update(False, edges))


def test_same_bits_on_any_number_of_threads(set_threads):
    set_threads(1)
    alone = update(True, 2, torch.float32)
    set_threads(3)
    torch.testing.assert_close(update(True, 2, torch.float32), alone, rtol=0, atol=0)


@pytest.mark.parametrize("layer", ["default", "workqueue"])
def test_threads_leave_torch_alone_and_survive_other_threads_and_a_fork(layer):
    program = """
import multiprocessing, torch
from concurrent.futures import ThreadPoolExecutor
from dgnn_nb.kernels.threads import in_parallel
def run(_=None):
    in_parallel((done := []).append, 8)
    assert sorted(done) == list(range(8)) and torch.get_num_threads() == 3
torch.set_num_threads(3)
run()
list(ThreadPoolExecutor(4).map(run, range(400)))
(child := multiprocessing.get_context("fork").Process(target=run)).start()
child.join()
assert child.exitcode == 0"""
    environment = os.environ | {"NUMBA_THREADING_LAYER": layer}
    assert subprocess.run([sys.executable, "-c", program], env=environment).returncode == 0


def test_two_python_threads_share_a_model(set_threads):
    set_threads(2)
    model = build()
    expected = results(model)
    with ThreadPoolExecutor(2) as pool:
        for found in pool.map(results, [model] * 4):
            torch.testing.assert_close(found, expected, rtol=1e-12, atol=1e-12)


class Squared(MemoryConv):
    def eta(self, target):
        return super().eta(target) ** 2


CHANGES = {
    "method": lambda model, patch: patch(
        MemoryConv, "eta", lambda self, x: self.gate(x).softmax(1)
    ),
    "function": lambda model, patch: patch(forecasting, "score", lambda u, v: (u * v).sum(-1)),
    "import": lambda model, patch: patch(dgnn_nb.memory, "leaky_relu", lambda x, _: x.sigmoid()),
    "wrapper": lambda model, patch: patch(
        MemoryConv, "eta", wraps(MemoryConv.eta)(lambda self, x: x[:, :8])
    ),
    "constant": lambda model, patch: patch(dgnn_nb.memory, "SLOPE", 0.5),
    "part": lambda model, patch: patch(model.network.layers[1], "norm", torch.nn.Tanh()),
    "subclass": lambda model, patch: patch(
        model.network.layers[0].memory["self"], "__class__", Squared
    ),
    "own method": lambda model, patch: patch(model.network.layers[0], "update", lambda h, a: h + a),
    "own setting": lambda model, patch: patch(model.network.layers[0].norm, "eps", 0.5),
    "hook": lambda model, patch: model.network.layers[0].norm.register_forward_hook(
        lambda *x: 2 * x[2]
    ),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_in_memory_is_not_ignored(change, monkeypatch):
    before = results(model := build())
    CHANGES[change](model, monkeypatch.setattr)
    torch.testing.assert_close(results(model), results(model, False))
    assert results(model)[0] != before[0]


@pytest.mark.parametrize("name", MODELS)
def test_the_switch_turns_every_kernel_off_and_changes_nothing(name, monkeypatch, tmp_path):
    def answers(**settings):
        data = planted(users=32, items=40, per_user=6, tastes=4)
        fitted = dgnn_nb.fit(name, data, epochs=1, batch_size=64, device="cpu", **settings)
        fitted.save(tmp_path, overwrite=True)
        loaded = dgnn_nb.load_model(tmp_path, "cpu")
        loaded.evaluate(), loaded.explain("user-1", "item-1"), loaded.recommend_new("item-1")
        scores = loaded.recommend(k=3)["score"]  # no loss pins their common offset
        return [*fitted.history["loss"], *(scores - scores.mean())]

    fused, compiled = answers(), []
    for module in [x for key, x in sys.modules.items() if key.startswith("dgnn_nb.kernels.")]:
        for key, value in vars(module).items():
            if hasattr(value, "py_func") or key == "_Product":
                compiled.append(monkeypatch.setattr(module, key, None))
    assert answers(fused=False) == pytest.approx(fused, rel=2e-3, abs=1e-4) and len(compiled) > 10


def test_learned_edge_weights_get_their_gradient():
    weight, x = torch.tensor([2.0, 3.0], requires_grad=True), torch.tensor([[5.0], [7.0]])
    pool = NeighbourSum(torch.tensor([1, 0]), torch.tensor([0, 1]), (2, 2), weight)
    for step in (1, 2):
        pool(x).sum().backward()
        assert weight.grad.tolist() == [5 * step, 7 * step]


def score_groups(items=(0,), offsets=(0, 1), relation=(0,)):
    one = torch.ones(1, 1)
    groups = preference.Groups(one, torch.tensor(offsets), torch.tensor(relation), one[0], one)
    preference.write_scores(one.clone(), torch.tensor(items), one, one, groups)


def hear_shared(rows=0, offsets=0, source=0):
    links = [torch.tensor(x) for x in ([rows], [0, 1, offsets or 1], [source])]
    shared = Shared(ONES, *links, ONES[0, :1])
    weights = torch.ones(1, 1, 2, 2), ONES[:, None], ONES[:, :1], None, ONES[0]
    fused_update([ONES[:1]], *weights, shared=shared)


ONES = torch.ones(2, 2)
INDEXED = {
    "dots": lambda i: FusedAggregator(2).dots(ONES[:1], ONES, torch.tensor([[i]])),
    "sums": lambda i: FusedAggregator(2).sums(ONES[:1, :1], ONES, torch.tensor([[i]])),
    "edges": lambda i: edge_sums(ONES[:1, :1], ONES[None], torch.tensor([[i], [0]])),
    "targets": lambda i: NeighbourSum(torch.tensor([i]), torch.tensor([0]), (2, 2)),
    "sources": lambda i: NeighbourSum(torch.tensor([0]), torch.tensor([i]), (2, 2)),
    "items": lambda i: score_groups(items=[i]),
    "offsets": lambda i: score_groups(offsets=[0, i]),
    "relations": lambda i: score_groups(relation=[i]),
    "shared rows": lambda i: hear_shared(rows=i),
    "shared offsets": lambda i: hear_shared(offsets=i),
    "shared sources": lambda i: hear_shared(source=i),
}


@pytest.mark.parametrize("call", INDEXED)
def test_a_kernel_refuses_an_index_outside_its_table(call):
    INDEXED[call](0)
    for index in (5, 2, -2):
        with pytest.raises(IndexError):
            INDEXED[call](index)


def test_a_kernel_compiles_with_nowhere_to_cache_it():
    # A function without a source file has no cache folder, like a read-only installation.
    scope = {}
    exec("def put(x): x[0] = 1", scope)
    x = torch.zeros(1)
    lanes.kernel(scope["put"])(x.numpy())
    assert x == 1
