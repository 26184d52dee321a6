"""The files in reports/, as Markdown for the site and for GitHub."""

import ast
import re
from pathlib import Path
from typing import Any

from PIL import Image

from dgnn_nb.studies.reproduction import plan, written_by

ROOT = Path(__file__).resolve().parents[2]
REPORTS = ROOT / "reports"


def shown(name: str, folder: str) -> str:
    "A table by its name, or a figure by its file's. `folder` leads from the page to the figures."
    if not name.endswith(".png"):
        return (REPORTS / f"{name}.md").read_text(encoding="utf-8").strip()
    with Image.open(REPORTS / name) as picture:
        return f"![{picture.info['Description']}]({folder}{name})"


def asked_for(cell: dict[str, Any]) -> list[str]:
    "The names in a cell that is one call of `show`."
    call = re.fullmatch(r"(?:#\|.*\n)*show(\(.*\))", "".join(cell["source"]), re.DOTALL)
    return ast.literal_eval(f"[{call[1][1:-1]}]") if call and cell["cell_type"] == "code" else []


def results_by(notebook: str) -> dict[str, list[str]]:
    "The figures and tables of each experiment that the notebook runs; the main ones first."
    found = {}
    for name in (k for k, x in plan("paper").items() if x["notebook"] == notebook):
        files = [x for x in written_by(name, "paper", REPORTS) if x.suffix in (".png", ".md")]
        files.sort(key=lambda path: (path.stem, path.suffix == ".md"))
        found[name] = [path.name.removesuffix(".md") for path in files]
    return found
