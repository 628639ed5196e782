"""Every Python block in the README, the manual and the docstrings runs. CI runs the README's two shell commands."""

import doctest
import re
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import sklogreg
from oracles import with_warnings

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
PUBLIC = {
    name: getattr(module, name)
    for module in (sklogreg, sklogreg.textbook, sklogreg.plot, sklogreg.datasets)
    for name in module.__all__
}


def run_session(text, name, names):
    runner = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE)
    session = doctest.DocTestParser().get_doctest(text, names, name, None, 0)
    assert runner.run(session, clear_globs=False).failed == 0
    names.update(session.globs)


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, id=page.name, marks=[pytest.mark.slow] * ("LocalCluster" in text))
        for page in PAGES
        if "```" in (text := page.read_text("utf-8"))
    ],
)
def test_page(page, tmp_path, monkeypatch, real_file):
    blocks = re.findall(r"^```(\w*)\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)
    if any("fetch_" in code for _, code in blocks):
        monkeypatch.setenv("SKLOGREG_DATA", str(real_file("ex2data1.txt").parent.resolve()))
        real_file("ex2data2.txt")
    monkeypatch.chdir(tmp_path)
    names = {}
    for language, code in blocks:
        if language == "pycon":
            run_session(code, page.name, names)
        elif language != "python":
            assert (page.name, code[:15]) == ("README.md", "python3 -m venv")
        elif "__main__" in code:
            Path("script.py").write_text(code, "utf-8")
            subprocess.run([sys.executable, "script.py"], check=True, timeout=200)
        else:
            exec(code, names)


@pytest.mark.parametrize("name", [name for name, value in PUBLIC.items() if ">>>" in value.__doc__])
def test_docstring(name):
    run_session(PUBLIC[name].__doc__, name, {})


@pytest.mark.slow
def test_quickstart_ends_at_scikit_learns_optimum():
    result, texts = with_warnings(runpy.run_path, str(ROOT / "docs" / "examples" / "quickstart.py"))
    assert np.isfinite(result["search"].cv_results_["mean_test_score"]).all()
    assert result["search"].best_score_ > 0.88
    assert result["model"].converged_
    assert result["difference"] < 1e-6
    assert all("alpha is the learning rate" in text for text in texts)


def test_the_picture_is_drawn(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["boundaries.py", str(tmp_path / "picture.png")])
    runpy.run_path(str(ROOT / "docs" / "examples" / "boundaries.py"))
    assert (tmp_path / "picture.png").read_bytes().startswith(b"\x89PNG")
