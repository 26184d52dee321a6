"""An edit to a notebook always changes what runs, and what a study reuses."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from nbdev.export import nb_export

from dgnn_nb.common import source
from dgnn_nb.studies import records

ROOT = Path(__file__).parents[1]
GATE = "leaky_relu(self.gate(target), SLOPE)"

PATCH = r"from fastcore.basics import patch\n@patch\ndef eta(s: MemoryConv, x): return s.gate(x)\n"


class Checkout:
    """A copy of the repository, in which notebooks are edited and exported."""

    def __init__(self, folder):
        self.folder, self.edited = folder, set()
        for name in ("nbs", "dgnn_nb"):
            shutil.copytree(ROOT / name, folder / name)
        for name in ("pyproject.toml", "settings.ini"):
            shutil.copy(ROOT / name, folder)

    def export(self, notebook, text):
        path = self.folder / "nbs" / f"{notebook}.ipynb"
        path.write_text(text, encoding="utf-8")
        nb_export(path, self.folder / "dgnn_nb")

    def edit(self, notebook, old, new):
        text = (self.folder / "nbs" / f"{notebook}.ipynb").read_text(encoding="utf-8")
        assert old in text
        self.export(notebook, text.replace(old, new, 1))
        self.edited.add(notebook)

    def revert(self):
        while self.edited:
            notebook = self.edited.pop()
            self.export(notebook, (ROOT / "nbs" / f"{notebook}.ipynb").read_text(encoding="utf-8"))

    def run(self, program):
        """What `program` prints, as JSON, and its notes."""
        environment = os.environ | {"PYTHONPATH": str(self.folder), "CUDA_VISIBLE_DEVICES": ""}
        command = [sys.executable, "-c", f"import json, dgnn_nb\n{program}"]
        done = subprocess.run(
            command, cwd=self.folder, env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout), done.stderr


@pytest.fixture(scope="module")
def copy(tmp_path_factory):
    return Checkout(tmp_path_factory.mktemp("checkout"))


@pytest.fixture
def checkout(copy):
    yield copy
    copy.revert()


STUDY = """
from dgnn_nb.studies.study import Study, seeds_of
def study(out):
    jobs = {"dgnn": seeds_of("dgnn", "demo", 1, epochs=12), "ease": seeds_of("ease", "demo", 1)}
    runs = (folder := Study(out, "edit")).run(jobs)
    folder.finish()
    return runs["dgnn"][0]["scores"], runs["dgnn"][0]["history"]["loss"]
"""


def test_a_study_after_an_edit_gives_what_a_new_folder_gives(checkout):
    (before, again), notes = checkout.run(f"{STUDY}print(json.dumps([study('a'), study('a')]))")
    assert (
        before == again and "Reused 2 record(s) in a, and ran 0" in notes and "edited" not in notes
    )

    checkout.edit("02_memory", GATE, f"{GATE}.clamp(max=2)")
    (rerun, fresh), notes = checkout.run(f"{STUDY}print(json.dumps([study('a'), study('b')]))")
    assert rerun == fresh != before
    assert "Reused 1 record(s) in a, and ran 1" in notes and notes.count("was edited") == 1


def test_a_study_refuses_an_edit_that_was_saved_and_not_exported(checkout):
    path = checkout.folder / "nbs" / "02_memory.ipynb"
    path.write_text(path.read_text("utf-8").replace(GATE, f"{GATE}.clamp(max=2)"), "utf-8")
    checkout.edited.add("02_memory")
    program = "try: study('c')\nexcept dgnn_nb.InputError as e: print(json.dumps(str(e)))"
    assert "02_memory.ipynb has changes that are not exported" in checkout.run(STUDY + program)[0]


LOSSES = """
import torch
from dgnn_nb.data.synthetic import planted
data = planted(users=48, items=64, per_user=9, tastes=4)
def results(model, fused):
    fitted = dgnn_nb.fit(model, data, epochs=3, fused=fused, device="cpu")
    scores = fitted.recommend(k=3)["score"]  # no loss pins their common offset
    return [*fitted.history["loss"], *(scores - scores.mean()).tolist()]
"""


@pytest.fixture(scope="module")
def unedited():
    scope = {"dgnn_nb": __import__("dgnn_nb")}
    exec(LOSSES, scope)
    return scope["results"]


@pytest.mark.parametrize(
    ("model", "notebook", "old", "new"),
    [
        ("dgnn", "03_aggregation", " + self.bias", ""),
        ("dgnn", "02_memory", GATE, f"{GATE}.detach()"),
        ("dgnn", "03_aggregation", "LayerNorm(dim)", "LayerNorm(dim, elementwise_affine=False)"),
        (
            "dgnn",
            "04_forecasting",
            "(user * item).mean(-1)",
            "torch.cosine_similarity(user, item, -1)",
        ),
        ("dgnn", "02_memory", "def without_memory", f"{PATCH}def without_memory"),
        ("dgnn-paths", "02_memory", "unsqueeze(1) * x_j", "unsqueeze(1) * (9 * x_j).tanh()"),
        ("kgnn-ls", "baselines/kgnn_ls", "(user * item).sum(1)", "(user - item).abs().sum(1)"),
        ("dskreg", "05_sampling", "slots)).tanh()", "slots)).relu()"),
    ],
)
def test_an_edited_equation_trains_and_ranks_as_written(
    checkout, unedited, model, notebook, old, new
):
    checkout.edit(notebook, old, new)
    program = f"{LOSSES}print(json.dumps([results('{model}', x) for x in (True, False)]))"
    (default, definition), notes = checkout.run(program)
    assert default == pytest.approx(definition, rel=1e-4, abs=1e-4)
    assert default != pytest.approx(unedited(model, True), rel=1e-3, abs=3e-4)
    assert notes.count("was edited") == 1


def test_an_edit_to_the_lanes_reaches_the_cached_kernels(checkout):
    program = """import torch
from dgnn_nb.kernels.slots import FusedAggregator
x = torch.tensor([[3.0]])
print(FusedAggregator(1).dots(x, x, torch.tensor([[0]])).item())"""
    assert checkout.run(program)[0] == 3 * 3
    checkout.edit("kernels/lanes", "fmul", "fadd")
    assert checkout.run(program)[0] == 3 + 3


def test_a_study_refuses_to_run_code_that_has_been_exported_anew(checkout):
    checkout.edit("06_evaluation", "NEGATIVES = 100", "NEGATIVES = 100")
    program = f"""{STUDY}
from pathlib import Path
path = Path("dgnn_nb/evaluation.py")
path.write_text(path.read_text("utf-8").replace("NEGATIVES = 100", "NEGATIVES = 50"), "utf-8")
try:
    study("c")
except dgnn_nb.InputError as error:
    print(json.dumps(str(error)))"""
    refusal, notes = checkout.run(f"{program}\ndgnn_nb.fit('ease', dgnn_nb.load_dataset('demo'))")
    assert "dgnn_nb.evaluation has been exported anew" in refusal and refusal in notes


@pytest.mark.parametrize(
    ("module", "old", "new", "changed"),
    [
        ("sampling", ".tanh()", "", {"dskreg"}),
        ("sampling", "self.cooling ** (epoch - 1)", "1", {"dskreg", "dgnn"}),
        ("models.dskreg.model", "self.for_items.anneal(epoch)", "pass", {"dskreg"}),
        ("kernels.lanes", '"fmul"', '"fadd"', {"dskreg", "dgnn"}),
        ("training.trainer", "** (epoch - 1)", "** epoch", {"dskreg", "dgnn", "ease"}),
        ("training.step", "fused=True", "fused=True, eps=0.1", {"dskreg", "dgnn", "ease"}),
        ("evaluation", "rivals <= own", "rivals < own", {"dskreg", "dgnn", "ease"}),
        ("memory", '"The weight of each unit', '"How much each unit counts', set()),
        ("memory", "target: Tensor)", "target: torch.Tensor,\n    )", set()),
        ("models.dgnn.model", "the width of a state", "how wide a state is", set()),
        ("training.registry", "MODELS = {", 'MODELS = {"new": "baselines.new:New",', set()),
        ("training.fitting", "int(seed))", "int(seed) + 1)", {"dskreg", "dgnn", "ease"}),
        ("training.fitting", "kept epoch", "best epoch", set()),
    ],
)
def test_which_records_an_edit_outdates(monkeypatch, module, old, new, changed):
    def digests():
        models = ("dskreg", "dgnn", "ease")
        return {x: records._code.__wrapped__(records.MODELS[x]).digest for x in models}

    before = digests()
    assert old in source.IMPORTED[module]
    monkeypatch.setitem(source.IMPORTED, module, source.IMPORTED[module].replace(old, new))
    assert {name for name, digest in digests().items() if digest != before[name]} == changed
