"""Writes the two pages that GitHub shows, from their notebooks. With --check, only compares."""

import json
import posixpath
import re
import sys

from reports import ROOT, asked_for, shown

PAGES = {"README.md": "nbs/index.ipynb", "reports/README.md": "nbs/guide/results.ipynb"}
ON_GITHUB = {notebook: page for page, notebook in PAGES.items()}


def text_of(page: str, notebook: str) -> str:
    def moved(link: re.Match[str]) -> str:
        target = posixpath.normpath(posixpath.join(posixpath.dirname(notebook), link[1]))
        return f"]({posixpath.relpath(ON_GITHUB.get(target, target), posixpath.dirname(page))}"

    parts = [f"<!-- Made from {notebook} by `make export`. -->"]
    for cell in json.loads((ROOT / notebook).read_bytes())["cells"]:
        parts += [shown(name, "") for name in asked_for(cell)]
        if cell["cell_type"] == "markdown":
            text = re.sub(r"(?m)^:::.*\n*", "", "".join(cell["source"])).strip()
            parts.append(re.sub(r"\]\((?!https?:)([^#)]+)", moved, text))
    return "\n\n".join(parts) + "\n"


for page, notebook in PAGES.items():
    content = text_of(page, notebook).encode()
    if "--check" not in sys.argv:
        (ROOT / page).write_bytes(content)
    elif (ROOT / page).read_bytes() != content:
        sys.exit(f"{page} is not what {notebook} gives.")
