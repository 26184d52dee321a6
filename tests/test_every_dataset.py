"""Every model trains, resumes, loads, evaluates and recommends on every real set that suits it.

This takes about 20 minutes and needs the data, so it runs only when asked: `pytest -m real`.
"""

from functools import lru_cache

import numpy as np
import pytest

import dgnn_nb
from dgnn_nb.evaluation import Evaluator
from dgnn_nb.training.registry import MODELS, model_class
from dgnn_nb.training.trainer import Training

SETS = ["ciao", "lastfm", "movielens-sub", "bookcrossing", "yelp-small", "epinions"]
load = lru_cache(1)(dgnn_nb.load_dataset)


@pytest.mark.real
@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("dataset", SETS)
def test_a_short_run(dataset, name, tmp_path):
    data, kind = load(dataset), model_class(name)
    if not all(len(getattr(data, need)) for need in kind.needs):
        with pytest.raises(dgnn_nb.InputError, match="needs"):
            dgnn_nb.fit(name, data)
        return
    short = {"refit": False, "validation_users": 100} | ({"walks": 2} if name == "herec" else {})
    if Training.parse(kind.training_defaults).max_steps <= 16 and name not in ("dgrec", "graphrec"):
        short["max_steps"] = 2  # a step costs these the whole graph, whatever the batch
    dgnn_nb.fit(name, data, out=tmp_path, epochs=1, **short)
    dgnn_nb.fit(out=tmp_path, resume=True, epochs=2)
    model = dgnn_nb.load_model(tmp_path)
    assert len(model.history) == (2 if model.run.selection.optimiser else 1)
    protocol = model.run.training.protocol or data.protocol
    score = Evaluator(data, "valid", protocol, model.device, 100)(model.scorer_for("valid"))
    assert score["NDCG@10"] == pytest.approx(
        model.history["NDCG@10"].iloc[model.run.selection.best_epoch - 1]
    )
    assert np.isfinite(model.evaluate("sampled")["HR@10"]).all()
    lists = model.recommend(data.users[:3], k=5)
    assert len(lists) == 15 and np.isfinite(lists["score"]).all()
