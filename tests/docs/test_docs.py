"""Every example in the manual runs, and every link in it leads somewhere."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import FIXTURES, fixture

HERE = Path(__file__).parent
ROOT = HERE.parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)


def run(page, folder):
    # The manual calls the vendor's library by its Windows name, which Linux does not mind.
    for name in "DllDeneme.dll", "DllDeneme.so":
        shutil.copy(fixture("DllDeneme"), folder / name)
    shutil.copy(Path(FIXTURES, "DllDeneme.h"), folder)
    return subprocess.run([sys.executable, HERE / "run_page.py", page], cwd=folder, timeout=120).returncode


@each_page
def test_examples(page, tmp_path):
    assert run(page, tmp_path) == 0


def test_the_tutorial_runs_in_a_helper_too(tmp_path):
    text = (ROOT / "docs/tutorial.md").read_text("utf-8")
    for plain, isolated in {
        "$ callbridge call ": "$ callbridge call --isolated ",
        'cb.load("./libgame.so")': 'cb.load("./libgame.so", isolated=True)',
        'cb.load "./libgame.so"': 'cb.load("./libgame.so", { isolated = true })',
    }.items():
        assert plain in text
        text = text.replace(plain, isolated)
    (tmp_path / "page.md").write_text(text, "utf-8")
    assert run(tmp_path / "page.md", tmp_path) == 0


@each_page
def test_links(page):
    prose = re.sub(r"(?s)```.*?```|`.*?`", "", page.read_text("utf-8"))
    targets = re.findall(r"\]\((?!\w+:)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize(
    "block",
    [
        "python\n>>> 1\n2",
        "python\nassert False",
        "lua\nassert(false)",
        "console\n$ echo 1\n2",
        "console\n$ false",
    ],
)
def test_a_wrong_example_fails(block, tmp_path):
    page = tmp_path / "page.md"
    page.write_text(f"```{block}\n```\n")
    assert run(page, tmp_path) == 1
