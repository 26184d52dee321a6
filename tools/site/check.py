"""Checks the built site: its files, and then each page in headless Chromium, wide and narrow.

python tools/site/check.py _docs
"""

import os
import shutil
import sys
import threading
from collections.abc import Iterator
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote, urlsplit

from bs4 import BeautifulSoup
from playwright.sync_api import Page, sync_playwright

NOTEBOOKS = Path(__file__).resolve().parents[2] / "nbs"
WIDE, NARROW = 1280, 390
SEARCHES = {
    "cold start": "cold_start.html",
    "Ciao baselines": "results.html",
    "resume training": "runs.html",
}
NO_RESULT = "experiments/devices.html"  # it needs a GPU
LAYOUT = """async (wide) => {
    for (const fold of document.querySelectorAll("details")) fold.open = true;
    await fit();
    const all = (selector) => [...document.querySelectorAll(selector)];
    const cut = (x) => x.scrollWidth > x.clientWidth + 1;
    const start = (x) => x.textContent.replace(/\\s+/g, " ").slice(0, 50);
    const search = document.querySelector("#quarto-search button").getBoundingClientRect();
    return [
        ...(cut(document.documentElement) ? ["the page pans sideways"] : []),
        ...(search.width && search.right <= innerWidth ? [] : ["search is off the screen"]),
        ...all("span.math:not(:has(.katex)), .katex-error").map((x) => `raw TeX: ${start(x)}`),
        ...all(".katex-display").filter(cut).map((x) => `a cut equation: ${start(x)}`),
        ...all("main table").filter((x) => wide && cut(x)).map((x) => `a cut table: ${start(x)}`),
    ];
}"""


def is_chapter(page: BeautifulSoup) -> bool:
    return page.select("h1.title")[0].text[0].isdigit()


def faults_in_files(root: Path) -> Iterator[str]:
    pages = {path: BeautifulSoup(path.read_bytes(), "html.parser") for path in root.rglob("*.html")}
    if sum(map(is_chapter, pages.values())) != len(list(NOTEBOOKS.glob("0*.ipynb"))):
        yield "a chapter is missing"
    for path, page in pages.items():
        name, faults = path.relative_to(root).as_posix(), []
        faults += [f"no alt text: {x['src']}" for x in page.select("main img") if not x.get("alt")]
        if name.startswith("experiments/") and name != NO_RESULT:
            faults += [] if page.select(".report table") else ["no result"]
        if is_chapter(page) and len(page.select(".page-navigation a")) != 2:
            faults.append("no way to the next and the previous page")
        for tag in page.select("a[href], link[href], [src]"):
            url = urlsplit(link := str(tag.get("href") or tag["src"]))
            if url.netloc and tag.name != "a":
                faults.append(f"loads from another site: {link}")
            if not (url.scheme or url.netloc) and (url.path or url.fragment):
                target = (path.parent / unquote(url.path)).resolve() if url.path else path
                if not target.exists() or (
                    url.fragment and not pages[target].find(id=url.fragment)
                ):
                    faults.append(f"dead link: {link}")
        yield from (f"{name}: {fault}" for fault in dict.fromkeys(faults))


def faults_on_screen(page: Page, address: str, names: list[str]) -> Iterator[str]:
    for name in names:
        page.goto(f"{address}/{name}")
        for width in WIDE, NARROW:
            page.set_viewport_size({"width": width, "height": 800})
            yield from (f"{name}, {width} px: {x}" for x in page.evaluate(LAYOUT, width == WIDE))
    page.set_viewport_size({"width": WIDE, "height": 800})
    for words, wanted in SEARCHES.items():
        page.goto(f"{address}/index.html")
        if not page.evaluate(
            "document.querySelector('.headline').getBoundingClientRect().bottom < 800"
        ):
            yield "index.html: the headline is not on the first screen"
        page.click("#quarto-search button")
        page.fill(".aa-Input", words)
        page.wait_for_selector(".search-result-link, .quarto-search-no-results")
        found = page.eval_on_selector_all(".search-result-link", "xs => xs.map(x => x.pathname)")
        if not any(path.endswith(wanted) for path in found[:3]):
            yield f"a search for {words!r} gives {found[:3]}"


class Quiet(SimpleHTTPRequestHandler):
    def log_message(self, *_: object) -> None:
        pass


def main(root: Path) -> str | None:
    browsers = os.environ.get("CHROMIUM", "chromium"), "chromium-browser", "google-chrome"
    if not (chromium := next(filter(None, map(shutil.which, browsers)), None)):
        return "The check needs Chromium on the PATH, or named by the variable CHROMIUM."
    names = sorted(path.relative_to(root).as_posix() for path in root.rglob("*.html"))
    faults, files = list(faults_in_files(root)), partial(Quiet, directory=root)
    with ThreadingHTTPServer(("127.0.0.1", 0), files) as server, sync_playwright() as driver:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        offline = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        page = driver.chromium.launch(executable_path=chromium, args=[offline]).new_page()
        page.on("pageerror", lambda error: faults.append(f"{page.url}: {error.message}"))
        faults += list(faults_on_screen(page, address, names))
        server.shutdown()
    print(f"Checked {len(names)} pages, at {WIDE} and {NARROW} px.")
    return "\n".join(dict.fromkeys(faults)) or None


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]).resolve()) if len(sys.argv) == 2 else __doc__)
