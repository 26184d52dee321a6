"""The steps of baselines that are meant for a GPU, and the windows that SASRec trains on."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from dgnn_nb.baselines.sasrec import SASRec, SASRecSettings
from dgnn_nb.data.synthetic import planted
from dgnn_nb.models.contract import Batch
from dgnn_nb.training.registry import model_class, parse_settings

DATA = planted(users=40, items=96).for_training()


@pytest.mark.parametrize("times", [DATA.times, None], ids=["ordered", "unordered"])
@pytest.mark.parametrize(
    ("name", "settings"), [("sasrec", {}), ("simgcl", {"group": 16}), ("kgin", {})]
)
def test_a_step_never_reads_a_value_on_the_host(name, settings, times):
    # Meta tensors have no values, so any shape or branch that depends on one raises.
    data = replace(DATA, times=times)
    model = model_class(name)(data, parse_settings(name, settings)[0]).to("meta")
    user, item = torch.tensor(data.train[:50], device="meta").T
    model.start_epoch(1)
    model.loss(Batch(user, item, item)).backward()
    assert all(weight.grad.is_meta for weight in model.parameters())


@pytest.mark.parametrize("length", [1, 4, 50])
def test_sasrec_trains_on_every_transition_once(length):
    model = SASRec(DATA, SASRecSettings(length=length))
    windows, pairs = model.windows, DATA.train[DATA.times.argsort()]
    items = [windows.items(model.history, model.queue, ahead) for ahead in (0, 1)]
    found = torch.stack([windows.user, *items], 2)[windows.user >= 0]
    expected = np.c_[pairs[:-1], pairs[1:, 1]][pairs[:-1, 0] == pairs[1:, 0]]
    assert sorted(found.tolist()) == sorted(expected.tolist())
