"""The fused CPU kernels against the chapters' readable form."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from dgnn_nb import forecasting
from dgnn_nb.aggregation import FusedLayer, MemoryLayer
from dgnn_nb.data.synthetic import planted
from dgnn_nb.kernels import lanes, threads
from dgnn_nb.memory import MemoryEncoder
from dgnn_nb.models.contract import Batch
from dgnn_nb.models.dgnn.model import DGNN, DGNNSettings

# Most items have no user, and the items fill neither a tile nor a part.
DATA = planted(users=37, items=1101, per_user=5, friends=1).for_training()
SWITCHES = ("memory", "recalibration", "layer_norm", "social", "facts")


def build(dtype=torch.float64, **settings):
    torch.manual_seed(0)
    model = DGNN(DATA, DGNNSettings(**settings)).to(dtype)
    for weight in model.parameters():  # or every scale is 1 and every shift 0
        weight.data += 0.1 * torch.randn_like(weight)
    return model


def results(model):
    user, positive = torch.tensor(DATA.train).T
    loss = model.loss(Batch(user, positive, positive * 7 % DATA.n_items))
    weights = [weight for weight in model.parameters() if weight.requires_grad]
    return loss, torch.autograd.grad(loss, weights, materialize_grads=True), model.states()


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
    plain = results(build(fused=False, **settings))
    torch.testing.assert_close(results(model), plain, rtol=1e-9, atol=1e-10)
    assert model.batch_loss.agrees and all(layer.agrees for layer in model.network.layers)


def test_single_precision():
    fused, plain = (results(build(torch.float32, fused=fused)) for fused in (True, False))
    torch.testing.assert_close(fused, plain, rtol=1e-3, atol=2e-4)


def update(kind, edges, dtype=torch.float64):
    torch.manual_seed(0)
    layer = kind(16, 8).to(dtype)
    inputs = [torch.randn(5003, 16, dtype=dtype, requires_grad=True) for _ in range(edges + 1)]
    pooled = dict(zip(layer.memory, inputs[1:], strict=False))
    out = layer.update(inputs[0], pooled)
    leaves = [*inputs, *layer.parameters()]
    return out, torch.autograd.grad(out, leaves, torch.randn_like(out), materialize_grads=True)


@pytest.mark.parametrize("edges", [0, 1, 2])
def test_gradients_reach_the_pooled_neighbours(edges):
    torch.testing.assert_close(update(FusedLayer, edges), update(MemoryLayer, edges))


@pytest.mark.parametrize("openmp", [True, False])
def test_same_bits_on_any_number_of_threads(openmp, set_threads, monkeypatch):
    if not openmp:
        monkeypatch.setattr(threads, "_openmp", lambda: None)
    set_threads(1)
    alone = update(FusedLayer, 2, torch.float32)
    set_threads(3)
    torch.testing.assert_close(update(FusedLayer, 2, torch.float32), alone, rtol=0, atol=0)


def test_two_python_threads_share_a_model(set_threads):
    set_threads(2)
    model = build()
    expected = results(model)
    with ThreadPoolExecutor(2) as pool:
        for found in pool.map(results, [model] * 4):
            torch.testing.assert_close(found, expected, rtol=1e-12, atol=1e-12)


def test_an_edited_equation_is_not_ignored(monkeypatch):
    monkeypatch.setattr(MemoryEncoder, "eta", lambda self, target: self.gate(target).softmax(1))
    monkeypatch.setattr(forecasting, "score", lambda user, item: (user * item).sum(-1))
    torch.testing.assert_close(results(build()), results(build(fused=False)))


def test_a_kernel_compiles_with_nowhere_to_cache_it():
    # A function without a source file has no cache folder, like a read-only installation.
    scope = {}
    exec("def put(x): x[0] = 1", scope)
    x = torch.zeros(1)
    lanes.kernel(scope["put"])(x.numpy())
    assert x == 1
