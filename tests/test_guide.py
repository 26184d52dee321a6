"""The manual's API page is the code's, and its pages work as a reader uses them."""

import inspect
import re
from pathlib import Path

import nbformat
import pytest

import dgnn_nb
from dgnn_nb.studies import reproduction

GUIDE = Path(__file__).parents[1] / "nbs" / "guide"


def prose(page):
    cells = nbformat.read(GUIDE / f"{page}.ipynb", 4).cells
    return "\n".join(cell.source for cell in cells if cell.cell_type == "markdown")


FUNCTIONS = {x: f for x in dgnn_nb.__all__ if inspect.isfunction(f := getattr(dgnn_nb, x))}
METHODS = inspect.getmembers(dgnn_nb.Recommender, inspect.isfunction)
INTERNAL = "stored", "scorer_for"
FUNCTIONS |= {f"model.{x}": f for x, f in METHODS if x[0] != "_" and x not in INTERNAL}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_the_api_page_has_each_signature_and_describes_each_argument(name):
    section = prose("api").split(f"### {name}\n")[1].split("\n#")[0]
    own = [p for p in inspect.signature(FUNCTIONS[name]).parameters.values() if p.name != "self"]
    signature = inspect.Signature([p.replace(annotation=p.empty) for p in own])
    assert f"{name}{signature}".replace("'", '"') in " ".join(section.split())
    assert re.findall(r"^\| `\**(\w+)` \| .", section, re.MULTILINE) == [p.name for p in own]


@pytest.mark.parametrize("page", [path.stem for path in GUIDE.glob("*.ipynb")])
def test_no_two_commands_of_a_page_make_the_same_run_or_file(page):
    commands = re.findall(r"^dgnn (?:train|update|recommend) .*", prose(page), re.MULTILINE)
    new = [x for x in commands if "--resume" not in x and "--overwrite" not in x]
    made = [out for command in new for out in re.findall(r"--out (\S+)", command)]
    assert len(made) == len(set(made))


def test_the_tutorial_can_be_run_again_in_jupyter_with_no_red_or_repeated_note(
    tmp_path, monkeypatch
):
    notebook = nbformat.read(GUIDE / "tutorial.ipynb", 4)
    code = [cell.source for cell in notebook.cells if cell.cell_type == "code"]
    again = [source for source in reversed(code[2:]) if "dgnn_nb.fit(" not in source]
    twelve = "for _ in range(12): dgnn_nb.fit('popularity', data)"
    notebook.cells += map(nbformat.v4.new_code_cell, [*again, twelve])
    nbformat.write(notebook, tmp_path / "tutorial.ipynb")
    monkeypatch.setattr(reproduction, "EXPERIMENTS", tmp_path)
    with reproduction.new_kernel() as kernel:
        reproduction.execute("tutorial", {}, tmp_path / "copy.ipynb", kernel)

    cells = nbformat.read(tmp_path / "copy.ipynb", 4).cells
    assert not [
        x.text for cell in cells for x in cell.get("outputs", ()) if x.get("name") == "stderr"
    ]
    assert "".join(x.text for x in cells[-1].outputs).count("kept epoch") == 1
