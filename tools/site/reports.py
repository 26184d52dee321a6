"""The files in reports/, as Markdown for the site and for GitHub."""

import ast
import re
import tomllib
from pathlib import Path
from typing import Any

from PIL import Image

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


def written_by(notebook: str) -> dict[str, list[str]]:
    "The figures and tables of each experiment that the notebook runs; the main ones first."
    profile = tomllib.loads((ROOT / "nbs/experiments/profiles.toml").read_text("utf-8"))["paper"]
    found: dict[str, list[str]] = {k: [] for k in profile if profile[k]["notebook"] == notebook}
    files = [*REPORTS.glob("*.png"), *REPORTS.glob("*.md")]
    for path in sorted(files, key=lambda path: (path.stem, path.suffix == ".md")):
        owners = (name for name in profile if f"{path.stem}-".startswith(f"{name}-"))
        if (owner := max(owners, key=len, default="")) in found:
            found[owner].append(path.name.removesuffix(".md"))
    return found
