"""Builds the site into _docs, from a copy of the notebooks that has the results filled in."""

import json
import re
import shutil
import subprocess
from pathlib import Path
from typing import Any

from reports import REPORTS, ROOT, asked_for, results_by, shown

HERE, COPY, SITE = Path(__file__).parent, ROOT / "build" / "site", ROOT / "_docs"
Cell = dict[str, Any]


def markdown(text: str) -> Cell:
    text = re.sub(r"!\[(.+?)\](\(.+?\))", r'![]\2{fig-alt="\1"}', text)  # or it would be a caption
    return {"cell_type": "markdown", "metadata": {}, "source": text}


def report(name: str) -> str:
    text = shown(name, "../figures/").replace(" ± ", "\N{NO-BREAK SPACE}±\N{NO-BREAK SPACE}")
    return f"::: {{.report}}\n{text}\n:::"


def results_of(notebook: str) -> list[Cell]:
    "An experiment page's results. Those beside an experiment's main table are folded away."
    experiments, parts = results_by(notebook), ["## Result"]
    for experiment, names in experiments.items():
        parts += [f"### {experiment}"] * (len(experiments) > 1)
        for name in names:
            folded = len(experiments) > 1 and name.removesuffix(".png") != experiment
            fold = f"<details><summary>{name}</summary>\n\n{report(name)}\n\n</details>"
            parts.append(fold if folded else report(name))
    return [markdown(part) for part in (*parts, "## Method")] if experiments else []


def for_the_web(output: dict[str, Any]) -> None:
    if output.get("name") == "stderr":  # these are notes, and no errors
        output["name"] = "stdout"
    if html := output.get("data", {}).get("text/html"):  # for which Quarto would call on a CDN
        output["data"] = {"text/markdown": f"```{{=html}}\n{''.join(html)}\n```"}


def prepare(path: Path) -> None:
    notebook, cells = json.loads(path.read_bytes()), []
    for cell in notebook["cells"]:
        source = "".join(cell["source"])
        if cell["cell_type"] == "markdown":
            cell = markdown(source)
        elif all(re.match(r"import |from |    |\)|$", line) for line in source.splitlines()):
            cell["source"] = f"#| code-fold: true\n#| code-summary: Imports\n{source}"
        cells += [markdown(report(name)) for name in asked_for(cell)] or [cell]
        for output in cell.get("outputs", ()):
            for_the_web(output)
    if path.parent.name == "experiments":  # after the title, and how to read the result
        cells[2:2] = results_of(path.stem)
    if path.parent.name == "experiments" or path.stem in ("results", "index"):
        toc = "toc-location: body" if path.stem == "results" else "toc: false"
        cells[0]["source"] = cells[0]["source"] + f"\n\n- page-layout: full\n- {toc}"
    for number, cell in enumerate(cells):
        cell["id"] = f"cell{number}"
    path.write_text(json.dumps(notebook | {"cells": cells}), encoding="utf-8")


def main() -> None:
    shutil.rmtree(COPY, ignore_errors=True)
    unwanted = shutil.ignore_patterns("__pycache__", ".ipynb_checkpoints", "out")
    for name in "nbs", "dgnn_nb":
        shutil.copytree(ROOT / name, COPY / name, ignore=unwanted)
    for path in ROOT / "pyproject.toml", ROOT / "settings.ini", HERE / "package.json":
        shutil.copy(path, COPY)
    (COPY / "nbs" / "figures").mkdir()
    for path in REPORTS.glob("*.png"):
        shutil.copy(path, COPY / "nbs" / "figures")
    for name in "site.css", "fit.html":
        shutil.copy(HERE / name, COPY / "nbs")
    for path in (COPY / "nbs").rglob("*.ipynb"):
        prepare(path)
    subprocess.run(["npm", "install", "--silent", "--ignore-scripts"], cwd=COPY, check=True)
    subprocess.run(["nbdev-docs", "--n-workers", "0"], cwd=COPY, check=True)

    shutil.rmtree(SITE, ignore_errors=True)
    shutil.move(COPY / "_docs", SITE)
    spare = shutil.ignore_patterns("contrib", "*.ttf", "*.woff", "*.mjs", "katex.js")
    shutil.copytree(COPY / "node_modules" / "katex" / "dist", SITE / "katex", ignore=spare)
    shutil.copy(COPY / "node_modules" / "katex" / "LICENSE", SITE / "katex")
    search = (
        SITE / "site_libs" / "quarto-search" / "quarto-search.js"
    )  # to match words in any order
    options = "ignoreLocation: true,", "ignoreLocation: true, useExtendedSearch: true,"
    search.write_text(search.read_text(encoding="utf-8").replace(*options), encoding="utf-8")


if __name__ == "__main__":
    main()
