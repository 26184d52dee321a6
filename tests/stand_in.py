"""A stand-in for a GPU, and every model run on it: `python tests/stand_in.py [MODEL ...]`.

It computes on the CPU, but refuses what a card refuses: mixed devices, and `.numpy()`. It counts
the operations for which the host would wait. It shows nothing of real kernels or of CUDA graphs.
A device can't be unregistered, so this runs in a process of its own. With DGNN_STAND_IN=1 set,
pytest runs the whole suite with the stand-in as the device that `auto` picks.
"""

import json
import sys
import traceback
from collections import Counter
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import torch
import torch.utils._device
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

_setup_privateuseone_for_python_backend("card")
CARD, CPU, aten, syncs = torch.device("card:0"), torch.device("cpu"), torch.ops.aten, Counter()
OURS = "auto", str(CARD)
COPIES = {"copy_", "_to_copy", "_copy_from"}
WAITS = {"_local_scalar_dense", "nonzero", "masked_select", "bincount", "equal", "isin"}


class OnCard(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, values):
        layout = {"strides": values.stride(), "storage_offset": values.storage_offset()}
        self = cls._make_wrapper_subclass(
            cls, values.shape, dtype=values.dtype, device=CARD, **layout
        )
        self.values_ = values
        return self

    def tolist(self):
        return self.cpu().tolist()

    def new_tensor(self, data, dtype=None):
        return torch.tensor(data, dtype=dtype or self.dtype, device=CARD)

    def __getitem__(self, index):
        return super().__getitem__(as_tensors(index))

    def __setitem__(self, index, value):
        value = value if torch.is_tensor(value) else self.new_tensor(value)
        super().__setitem__(as_tensors(index), value)

    def __repr__(self):
        return f"OnCard({self.values_})"

    @classmethod
    def __torch_dispatch__(cls, operation, types, args=(), kwargs=None):
        return compute(operation, *args, **kwargs or {})


def as_tensors(index):
    "Torch would build these on the device, in a way that Python can't take over."
    parts = index if isinstance(index, tuple) else (index,)
    return tuple(torch.tensor(x) if isinstance(x, np.ndarray | list) else x for x in parts)


def on_host(x):
    if isinstance(x, OnCard):
        return x.values_
    return CPU if isinstance(x, torch.device) else x


def check(name, args, kwargs):
    "Refuse mixed devices, and count a wait."
    indexing = name in ("index", "index_put", "index_put_", "_index_put_impl_")
    mixed = [x for x in tree_leaves((args, kwargs)) if type(x) is torch.Tensor and x.ndim]
    if mixed and name not in COPIES and not (indexing and isinstance(args[0], OnCard)):
        raise RuntimeError(f"{name} was given tensors on the card and on the CPU.")
    masks = indexing and any(x is not None and x.dtype == torch.bool for x in args[1])
    unsized = name == "repeat_interleave" and "output_size" not in kwargs
    moves = name == "_to_copy" and kwargs.get("device") == CPU
    if mixed or masks or unsized or moves or name in WAITS or "unique" in name:
        syncs[name] += 1


def compute(operation, *args, **kwargs):
    name = operation._schema.name.removeprefix("aten::")
    check(name, args, kwargs)
    if name == "_copy_from":
        on_host(args[1]).copy_(on_host(args[0]))
        return args[1]
    given = {id(on_host(x)): x for x in tree_leaves((args, kwargs)) if torch.is_tensor(x)}
    result = operation(*tree_map(on_host, args), **tree_map(on_host, kwargs))

    def placed(x):
        if not torch.is_tensor(x) or kwargs.get("device") == CPU:
            return x
        if (own := given.get(id(x))) is None:
            return OnCard(x)
        if (own.shape, own.stride()) != (x.shape, x.stride()):  # resized in place
            own.data = OnCard(x)
        return own

    return tree_map(placed, result)


def then_moved(make):
    def made(*args, device=None, **kwargs):
        if device is None or torch.device(device).type != CARD.type:
            return make(*args, **kwargs, **{"device": device} if device else {})
        return make(*args, device=CPU, **kwargs).to(device)

    return made


def through_host(function, back=CARD):
    "For what has no operator that the stand-in could take over."

    def moved(*args, **kwargs):
        if not any(isinstance(x, OnCard) for x in tree_leaves(args)):
            return function(*args, **kwargs)
        result = function(*tree_map_only(OnCard, OnCard.cpu, args), **kwargs)
        return tree_map(lambda x: x.to(back), result)

    return moved


def install():
    "Make `auto` pick the stand-in."
    from dgnn_nb.training import trainer

    install.library = torch.library.Library("_", "IMPL")
    install.library.fallback(compute, "PrivateUse1")
    torch.utils._device._device_constructors()  # notes the originals, for `with torch.device`
    torch.tensor, torch.as_tensor = map(then_moved, (torch.tensor, torch.as_tensor))
    torch._VF.lstm, torch.sparse.mm = through_host(torch._VF.lstm), through_host(torch.sparse.mm)
    torch.sparse_coo_tensor = through_host(torch.sparse_coo_tensor, CPU)
    pick_device = trainer.pick_device
    trainer.pick_device = lambda name="auto": CARD if name in OURS else pick_device(name)


def examine(name):
    "Fit, resume, evaluate and answer as on the CPU. Returns the host's waits in one step."
    from test_contract import SMALL, questions

    import dgnn_nb
    from dgnn_nb.models.contract import Batch
    from dgnn_nb.training.fitting import build

    with TemporaryDirectory() as folder:
        dgnn_nb.fit(name, SMALL, out=folder, epochs=1, batch_size=256)
        model = dgnn_nb.fit(name, SMALL, out=folder, resume=True, epochs=2, batch_size=256)
        on_cpu = dgnn_nb.load_model(folder, "cpu")
    assert model.device == CARD
    for there, here in zip(questions(model), questions(on_cpu), strict=True):
        found, expected = (ask().select_dtypes("number") for ask in (there, here))
        pd.testing.assert_frame_equal(found, expected, rtol=1e-2, atol=1e-3)
    if not model.run.selection.optimiser:
        return {}
    fresh, (user, item) = build(model.run, SMALL, CARD), torch.tensor(SMALL.train).to(CARD).T
    fresh.train().start_epoch(1)
    fresh.loss(batch := Batch(user, item, item.flip(0)))
    syncs.clear()
    fresh.loss(batch).backward()
    return dict(syncs)


MISTAKES = {
    "mixing": lambda: torch.ones(2, device=CARD) + torch.ones(2),
    "indexing": lambda: torch.ones(2)[torch.zeros(1, dtype=torch.long, device=CARD)],
    "numpy": lambda: torch.ones(2, device=CARD).numpy(),
}


def outcome(work, *args):
    try:
        return work(*args)
    except Exception:
        return traceback.format_exc()


if __name__ == "__main__":
    install()
    from dgnn_nb.training.registry import MODELS

    outcomes = {name: str(outcome(work)) for name, work in MISTAKES.items()}
    print(json.dumps(outcomes | {name: outcome(examine, name) for name in sys.argv[1:] or MODELS}))
