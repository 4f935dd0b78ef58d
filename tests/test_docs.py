"""The manual's code runs, in a folder that holds the examples, and prints what it shows."""

import doctest
import os
import pkgutil
import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def pages_with(language, holding=""):
    """Each page that has such blocks, with those blocks."""
    pattern = re.compile(rf"^```{language}\n(.*?)^```", re.M | re.S)
    for page in PAGES:
        blocks = pattern.findall(page.read_text("utf-8"))
        if blocks := [block for block in blocks if re.search(holding, block, re.M)]:
            yield pytest.param(blocks, id=page.name)


@pytest.fixture(autouse=True)
def beside_the_examples(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", sysconfig.get_path("scripts"), prepend=os.pathsep)
    monkeypatch.setenv("MPLBACKEND", "agg")
    yield
    plt.close("all")


@pytest.mark.parametrize("blocks", list(pages_with("pycon")))
def test_sessions_print_what_they_show(blocks):
    session = doctest.DocTestParser().get_doctest("\n".join(blocks), {}, "page", None, 0)
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    failed, attempted = runner.run(session)
    assert (failed, attempted > 0) == (0, True)


@pytest.mark.parametrize("blocks", list(pages_with("python")))
def test_scripts_run(blocks):
    script = "\n".join(blocks)
    if "pyspark" in script:
        pytest.importorskip("pyspark", reason="PySpark is not installed")
        if not shutil.which("java"):
            pytest.skip("Spark needs Java, which is not installed")
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize("blocks", list(pages_with("sh", holding="^quadric ")))
@pytest.mark.skipif(os.name != "posix", reason="needs a POSIX shell")
def test_commands_run(blocks):
    result = subprocess.run(["sh", "-ec", "".join(blocks)], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


def test_the_readme_shows_the_commands_real_output():
    (shown,) = re.findall(r"```text\n(.*?)```", PAGES[0].read_text("utf-8"), re.S)
    command = ["quadric", "fit", "examples/penguins.csv", "--target", "species"]
    result = subprocess.run(command, capture_output=True, encoding="utf-8", check=True)
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    assert doctest.OutputChecker().check_output(shown, result.stderr + result.stdout, flags)


@pytest.mark.parametrize("page", ["formulas.md", "architecture.md"])
def test_the_code_that_a_page_points_to_exists(page):
    names = re.findall(r"`(\w+(?:\.\w+)+)`", (ROOT / "docs" / page).read_text("utf-8"))
    assert names
    for name in names:
        assert pkgutil.resolve_name(f"quadric.{name}")
