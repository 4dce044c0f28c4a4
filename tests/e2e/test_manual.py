"""The manual's commands run, its links lead somewhere, its reference is current.

The `sh` and `python` blocks of README.md, of the guides, and of any page that holds `<!-- tested -->` run
in order, in one checkout a page. `<!-- not run: WHY -->` on the line above a block leaves it out.
"""

import re
import shutil
from pathlib import Path

import pytest
from checks import ENGINE_VARIABLES
from harness import CHECKOUT, User, ok

PAGES = sorted([*CHECKOUT.glob("*.md"), *CHECKOUT.glob("docs/*.md")])
BLOCK = re.compile(r"^(<!-- not run: .+? -->\n)?```(\w*)\n((?:.*\n)*?)```$", re.MULTILINE)
INTERPRETERS = {"sh": ("bash", "-eo", "pipefail", "-c"), "python": ("python3", "-c")}


def commands(page: Path) -> list[tuple[str, ...]]:
    found = BLOCK.findall(page.read_text())
    return [
        (*INTERPRETERS[kind], code) for left_out, kind, code in found if kind in INTERPRETERS and not left_out
    ]


def is_tested(page: Path) -> bool:
    if page.name == "README.md":
        return bool(commands(page))
    return page.name.startswith("guide-") or "<!-- tested -->" in page.read_text()


@pytest.mark.parametrize("page", list(filter(is_tested, PAGES)), ids=lambda page: page.name)
def test_its_commands_run(ordinary: User, page: Path) -> None:
    shutil.copytree(CHECKOUT / "docs/examples", ordinary.outside / "docs/examples")
    shutil.copytree(CHECKOUT / "cli/python", ordinary.outside / "python")
    ordinary.env |= ENGINE_VARIABLES | {"PYTHONPATH": str(ordinary.outside / "python")}
    ordinary.sh('git init -q; cp -r "$OUTSIDE/docs" .')
    assert commands(page)
    for command in commands(page):
        ok(ordinary.call(*command))


def anchors(page: Path) -> set[str]:
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_every_link_leads_somewhere() -> None:
    broken = []
    for page in PAGES:
        prose = re.sub(r"`[^`\n]*`", "", BLOCK.sub("", page.read_text()))
        for path, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", prose):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert broken == []


def test_the_reference_is_what_the_binary_prints(root: User) -> None:
    printed = ok(root.th("manual"))
    assert "## th key rotate" in printed
    assert printed == (CHECKOUT / "docs/commands.md").read_text(), "run: th manual > docs/commands.md"
