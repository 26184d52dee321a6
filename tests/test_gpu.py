"""The GPU path: its logic on any machine, and the real thing where there is a GPU."""

import pytest
import torch

from dgnn_nb.data.synthetic import planted
from dgnn_nb.kernels.switch import using_kernels
from dgnn_nb.models.contract import Batch
from dgnn_nb.models.dgnn.model import DGNN, DGNNSettings
from dgnn_nb.training import step as steps

DATA = planted(users=40, items=96).for_training()
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def build(device="cpu", kind=DGNN):
    torch.manual_seed(0)
    return kind(DATA, DGNNSettings()).double().to(device)


def batches(device="cpu"):
    "Two sizes in turn, one with fewer rows than there are items and one with more."
    user, item = torch.tensor(DATA.train[:160]).T
    rows = torch.stack([user, item, (item * 7 + 1) % DATA.n_items]).to(device)
    return [Batch(*batch) for batch in rows.split([60, 20, 60, 20], dim=1)]


def train(device="cpu", recorded=None):
    step, losses = steps.Step(build(device)), []
    if recorded is not None:
        step.recorded = recorded
    for k, batch in enumerate(batches(device)):
        step.set_rate(0.01 / (k + 1))
        losses.append(step(batch))
    return step, (losses, step.model.state_dict(), step.state())


def record_on_cpu(work, device):
    "Like a CUDA graph, this overwrites the same outputs at every replay."
    outputs = work()

    def replay():
        for output, value in zip(outputs, work(), strict=True):
            if output is not None:
                output.copy_(value)
        return outputs

    return replay


def record_wrongly(work, device):
    return lambda: [None if x is None else 2 * x for x in work()]


def refuse_to_record(work, device):
    raise RuntimeError("not capturable")


@pytest.mark.parametrize("record", [record_on_cpu, record_wrongly, refuse_to_record])
def test_recording_changes_no_weight_loss_or_optimiser_state(record, monkeypatch):
    monkeypatch.setattr(steps, "capture", record)
    step, found = train(recorded=True)
    torch.testing.assert_close(found, train()[1], rtol=0, atol=0)
    trusted = [replay.run != replay.compute for replay in step.replays.values()]
    assert trusted == [record is record_on_cpu] * 2


@pytest.mark.parametrize("index", [0, 1])
def test_a_step_never_reads_a_value_on_the_host(index):
    # Meta tensors have no values, so any shape or branch that depends on one raises.
    model = build("meta")
    model.loss(batches("meta")[index]).backward()
    assert model.embeddings["item"].grad.shape == (96, 16)


def test_only_the_unchanged_model_is_recorded(monkeypatch):
    extended = build()
    extended.dropout = torch.nn.Dropout()
    assert build().replayable
    assert not extended.replayable and not build(kind=type("Sub", (DGNN,), {})).replayable
    with using_kernels(False):
        assert not build().replayable
    monkeypatch.setattr("dgnn_nb.forecasting.bpr_loss", lambda *scores: scores[0].mean())
    assert not build().replayable


@needs_gpu
@pytest.mark.parametrize("recorded", [True, False])
def test_a_gpu_trains_as_the_cpu_does(recorded):
    step, found = train("cuda", recorded)
    torch.testing.assert_close(found, train()[1], rtol=1e-6, atol=1e-6, check_device=False)
    assert [r.run != r.compute for r in step.replays.values()] == [True] * 2 * recorded
