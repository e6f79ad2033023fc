"""The manual's links lead somewhere, and what it takes from the code is up to date."""

import re
from collections import Counter
from itertools import pairwise
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from markdown_it import MarkdownIt

from docs import generate
from tests.conftest import ROOT
from usher_cli.forecast.forecast import QueueReason
from usher_core import __version__

FOLDERS = ("benchmarks", "cli", "core", "deploy", "docs", "examples", "functions", "schemas", "tests")
FILES = sorted(
    path
    for path in (*ROOT.iterdir(), *(path for folder in FOLDERS for path in (ROOT / folder).rglob("*")))
    if path.is_file() and path.suffix in {"", ".md", ".py", ".yaml", ".json", ".toml", ".sh"}
)
PAGES = [path for path in FILES if path.suffix == ".md"]


def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text())


def inline(page, type_):
    return [child for token in tokens(page) for child in token.children or () if child.type == type_]


def links(page):
    return [link.attrs["href"] for link in inline(page, "link_open")]


def anchors(page):
    """As GitHub makes them from the headings."""
    seen = Counter()
    for opening, heading in pairwise(tokens(page)):
        if opening.type == "heading_open":
            anchor = re.sub(r"[^\w -]", "", heading.content.lower()).replace(" ", "-")
            yield f"{anchor}-{seen[anchor]}" if seen[anchor] else anchor
            seen[anchor] += 1


def resolves(link, source):
    url = urlsplit(link)
    if url.scheme:
        return True
    target = source.parent / url.path if url.path else source
    return target.exists() and (not url.fragment or url.fragment in anchors(target))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_the_links_and_paths_on_a_page_resolve(page):
    assert [link for link in links(page) if not resolves(link, page)] == []
    spans = [span.content for span in inline(page, "code_inline")]
    paths = [span for span in spans if re.fullmatch(rf"({'|'.join(FOLDERS)})/[\w./-]*", span)]
    assert [path for path in paths if not (ROOT / path).exists()] == []


def test_the_pages_that_other_files_name_exist():
    named = [
        (path.relative_to(ROOT), link)
        for path in FILES
        for link in re.findall(r"(?<![\w/])docs/[\w-]+\.md(?:#[\w-]+)?", path.read_text(errors="replace"))
    ]
    assert Path("Makefile") in dict(named)
    assert [(path, link) for path, link in named if not resolves(link, ROOT / "README.md")] == []


def test_the_readme_lists_every_page_of_the_manual():
    manual = {str(page.relative_to(ROOT)) for page in (ROOT / "docs").glob("*.md")}
    assert manual - set(links(ROOT / "README.md")) == set()


def test_the_generated_tables_are_up_to_date():
    assert generate.PAGE.read_text() == generate.reference(), "Run `make generate`."


def test_troubleshooting_has_every_reason_that_a_queue_can_give():
    explained = {span.content for span in inline(ROOT / "docs/troubleshooting.md", "code_inline")}
    assert set(QueueReason) - explained == set()


def test_the_manual_names_no_other_version_of_the_image():
    tags = {tag for page in PAGES for tag in re.findall(r"usher:(\d[\d.]*\d)", page.read_text())}
    assert tags == {__version__}
