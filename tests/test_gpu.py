"""The GPU path: its logic on any machine, and the real thing where there is a GPU."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from test_contract import SMALL, questions

import dgnn_nb
from dgnn_nb.data.synthetic import planted
from dgnn_nb.kernels.sparse import NeighbourSum
from dgnn_nb.kernels.switch import using_kernels
from dgnn_nb.models.contract import Batch
from dgnn_nb.models.dgnn.model import DGNN
from dgnn_nb.training import step as steps
from dgnn_nb.training.registry import MODELS, model_class

DATA = planted(users=40, items=96).for_training()
RECORDED = ["dgnn", "dskreg", "dgnn-plus"]
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def build(device="cpu", kind=DGNN):
    torch.manual_seed(0)
    model = kind(DATA, kind.Settings())
    return (model.double() if issubclass(kind, DGNN) else model).to(device)


def batches(device="cpu"):
    "Two sizes in turn, one with fewer rows than there are items and one with more."
    user, item = torch.tensor(DATA.train[:160]).T
    rows = torch.stack([user, item, (item * 7 + 1) % DATA.n_items]).to(device)
    return [Batch(*batch) for batch in rows.split([60, 20, 60, 20], dim=1)]


def train(device="cpu", recorded=None, name="dgnn"):
    step, losses = steps.Step(build(device, model_class(name))), []
    step.model.start_epoch(1)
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
@pytest.mark.parametrize("name", RECORDED)
def test_recording_changes_no_weight_loss_or_optimiser_state(name, record, monkeypatch):
    monkeypatch.setattr(steps, "capture", record)
    step, found = train(recorded=True, name=name)
    assert step.model.replayable
    torch.testing.assert_close(found, train(name=name)[1], rtol=0, atol=0)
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


@pytest.mark.parametrize("name", MODELS)
def test_no_sparse_product_has_a_repeated_entry(name, monkeypatch):
    def checked(self, target, source, *rest, **named):
        assert torch.stack([target, source]).unique(dim=1).shape[1] == len(target)
        original(self, target, source, *rest, **named)

    original = NeighbourSum.__init__
    monkeypatch.setattr(NeighbourSum, "__init__", checked)
    again = DATA.facts + np.array([0, DATA.n_relations, 0])  # the same nodes, by another relation
    relations = DATA.relations.append(DATA.relations + " too")
    twice = replace(DATA, facts=np.r_[DATA.facts, again], relations=relations)
    assert dgnn_nb.fit(name, twice, epochs=1, device="cpu").run.finished


@needs_gpu
@pytest.mark.parametrize("name", RECORDED)
def test_a_replay_draws_what_ordinary_steps_draw(name):
    step, found = train("cuda", name=name)
    assert [r.run != r.compute for r in step.replays.values()] == [True] * 2
    torch.testing.assert_close(found[0], train("cuda", False, name)[1][0], rtol=1e-3, atol=1e-4)


@needs_gpu
def test_a_failed_recording_leaves_the_card_as_it_was():
    x = torch.ones(3, device="cuda")
    with pytest.raises(RuntimeError):
        steps.capture(lambda: [torch.rand_like(x) * x.sum().item()], x.device)
    assert torch.cuda.current_stream() == torch.cuda.default_stream()
    assert torch.rand_like(x).std() > 0
    torch.cuda.empty_cache()
    assert steps.capture(lambda: [2 * x], x.device)()[0].tolist() == [2, 2, 2]


@needs_gpu
@pytest.mark.parametrize("name", MODELS)
def test_a_run_made_on_a_gpu_answers_there_as_on_a_cpu(name, tmp_path):
    dgnn_nb.fit(name, SMALL, out=tmp_path, epochs=1, batch_size=128)
    model = dgnn_nb.fit(name, SMALL, out=tmp_path, resume=True, epochs=2, batch_size=128)
    on_cpu = dgnn_nb.load_model(tmp_path, "cpu")
    assert model.device.type == "cuda"
    for there, here in zip(questions(model), questions(on_cpu), strict=True):
        found, expected = (ask().select_dtypes("number") for ask in (there, here))
        pd.testing.assert_frame_equal(found, expected, rtol=1e-2, atol=1e-3)
