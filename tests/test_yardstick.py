"""The exported DGNN against what the authors' code computes from the same graph and weights."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch

from dgnn_nb.data.dataset import Dataset, text_index
from dgnn_nb.models.contract import Batch
from dgnn_nb.models.dgnn.model import DGNN, DGNNSettings

CASE = json.loads((Path(__file__).parent / "fixtures" / "dgnn_case.json").read_text())
KINDS = {"user": CASE["users"], "item": CASE["items"], "relation": CASE["categories"]}


def tensor(values):
    return torch.tensor(values, dtype=torch.float64)


def case_weights():
    tables = tensor(CASE["embeddings"]).split(list(KINDS.values()))
    weights = {f"embeddings.{kind}": table for kind, table in zip(KINDS, tables, strict=True)}
    norms = {"network.norm": CASE["final_norm"]}
    for index, layer in enumerate(CASE["layers"]):
        prefix = f"network.layers.{index}"
        norms[f"{prefix}.norm"] = layer["norm"]
        weights[f"{prefix}.bias"] = tensor(layer["bias"])
        for edge, memory in layer["memory"].items():
            for name, values in memory.items():
                key = f"{edge.replace('category', 'relation')}.{name.replace('_', '.')}"
                weights[f"{prefix}.memory.{key}"] = tensor(values)
    for name, norm in norms.items():
        weights |= {f"{name}.weight": tensor(norm["scale"]), f"{name}.bias": tensor(norm["shift"])}
    return weights


@pytest.fixture
def model():
    users, items, categories = (text_index([f"{k}{i}" for i in range(n)]) for k, n in KINDS.items())
    data = Dataset(
        "case",
        users,
        items,
        pairs=np.array(CASE["interactions"]),
        part=np.zeros(len(CASE["interactions"]), np.uint8),
        ties=np.array(CASE["ties"]),
        facts=np.array([[v, 0, len(items) + c] for v, c in CASE["item_categories"]]),
        entities=categories,
        relations=text_index(["category"]),
    )
    model = DGNN(data, DGNNSettings(dim=4, units=3, weight_decay=CASE["weight_decay"])).double()
    model.load_state_dict(case_weights())
    return model


def assert_matches(actual, name):
    torch.testing.assert_close(actual, tensor(CASE["expected"][name]), rtol=0, atol=1e-9)


def test_states_and_scores(model):
    states = model.states()
    assert_matches(torch.cat([states[kind] for kind in KINDS]), "node_states")
    assert_matches(model.scorer().all_items(torch.arange(CASE["users"])), "scores")


def test_loss_and_gradient(model):
    loss = model.loss(Batch(*torch.tensor(CASE["triples"]).T))
    loss.backward()
    assert_matches(loss, "loss")
    assert_matches(torch.cat([model.embeddings[kind].grad for kind in KINDS]), "embedding_gradient")
