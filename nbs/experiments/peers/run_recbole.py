"""Trains RecBole's models on the data in ./ours, for ../recbole.ipynb.

This runs in RecBole's own environment. It reads jobs.json, and writes results.json. The clock
covers RecBole's own training epoch and evaluator, and not the loading or the building.
"""

import json
import time
from pathlib import Path
from typing import Any

import numpy as np
import recbole
import torch
from recbole.config import Config
from recbole.data import create_dataset, data_preparation
from recbole.utils import get_model, get_trainer, init_seed

CONFIG = {
    "data_path": ".",
    "benchmark_filename": ["train", "valid", "test"],
    "load_col": {
        "inter": ["user_id", "item_id"],
        "item": ["item_id"],
        "kg": ["head_id", "relation_id", "tail_id"],
        "link": ["item_id", "entity_id"],
    },
    "metrics": ["Recall", "NDCG"],
    "topk": [20],
    "valid_metric": "NDCG@20",
    "eval_batch_size": 2**18,  # its fastest; by default it ranks for about one user at a time
    "use_gpu": False,
}


def _model(config: Any, dataset: Any) -> Any:
    kind = get_model(config["model"])
    if config["model"] != "KGAT":
        return kind(config, dataset)
    # Its KGAT calls an old DGL, only for the adjacency matrix of the first epoch. Start from its
    # own attention instead, as every later epoch does.
    graph = dataset.ckg_graph(form="coo", value_field="relation_id")
    dataset.ckg_graph, kind.init_graph = lambda **_: graph, lambda self: None
    model = kind(config, dataset)
    with torch.no_grad():
        model.update_attentive_A()
    return model


def timed(work: Any, *arguments: Any) -> tuple[float, Any]:
    "The seconds that `work(*arguments)` takes, and its result."
    start = time.perf_counter()
    result = work(*arguments)
    return time.perf_counter() - start, result


def _train(job: dict[str, Any], split: str) -> dict[str, Any]:
    config = Config(model=job["model"], dataset="ours", config_dict=CONFIG | job)
    init_seed(config["seed"], config["reproducibility"])
    train, valid, test = data_preparation(config, create_dataset(config))
    trainer = get_trainer(config["MODEL_TYPE"], job["model"])(
        config, _model(config, train._dataset)
    )
    epochs = [timed(trainer._train_epoch, train, epoch)[0] for epoch in range(job["epochs"])]
    seconds, scores = timed(trainer.evaluate, test if split == "test" else valid, False)
    return {
        "epoch seconds": float(np.median(epochs)),
        "ranking seconds": seconds,
        "Recall@20": float(scores["recall@20"]),
        "NDCG@20": float(scores["ndcg@20"]),
        "versions": f"RecBole {recbole.__version__}, torch {torch.__version__}",
        "threads": torch.get_num_threads(),
    }


if __name__ == "__main__":
    jobs, split = json.loads(Path("jobs.json").read_text())
    Path("results.json").write_text(json.dumps([_train(job, split) for job in jobs]))
