"""The package as a whole: its layers, what it imports, and its pickles."""

import inspect
import pickle
import re
import subprocess
import sys
from pathlib import Path

import pytest

import sklogreg
from benchmarks.start_up import FIRST_RUN, OURS
from sklogreg import GDLogisticRegression, GDLogisticRegressionCV, MapFeature, compare_with_sklearn, summarize

PACKAGE = Path(sklogreg.__file__).parent
LAYERS = ["_rows", "_objective", "_solvers", "_inputs", "_estimators", "_reports"]


@pytest.mark.parametrize("layer", LAYERS)
def test_imports_go_one_way(layer):
    for path in (PACKAGE / layer).rglob("*.py"):
        imported = set(re.findall(r"^ *(?:from|import) ([\w.]+)", path.read_text("utf-8"), re.MULTILINE))
        barred = [f"sklogreg.{name}" for name in LAYERS[LAYERS.index(layer) + 1 :]]
        barred += ["sklogreg._rows.compiled"] * (layer != "_rows") + ["numba"] * (path.parent.name != "compiled")
        assert not [name for name in imported if name.startswith(tuple(barred))], path


def test_small_data_never_imports_numba():
    more = """
from sklogreg import plot, summarize, textbook
X, y = datasets.load_breast_cancer(return_X_y=True)
summarize(Classifier(reg_lambda=0).fit(X[:, :2], y), X[:, :2], y)
textbook.cost_and_gradient([0, 0], X[:, :2], y)
Classifier(alpha=1e-6, stop="iter", max_iter=100).fit(X, y).partial_fit(X, y)
Classifier().partial_fit(X, y, [0, 1])
Terms(2).fit_transform(scipy.sparse.csr_array(X[:, :5]))
plot.plot_decision_boundary(make_pipeline(Terms(6), Classifier()).fit(*moons), *moons)
for load in (datasets.load_digits, datasets.load_wine):
    Classifier(l1_ratio=0.5, max_iter=2).fit(*load(return_X_y=True))
import sys
sys.exit("numba" in sys.modules)
"""
    done = subprocess.run([sys.executable, "-P", "-c", OURS + FIRST_RUN + more], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("name", [name for name in sklogreg.__all__ if inspect.isclass(getattr(sklogreg, name))])
def test_the_source_of_a_public_class_can_be_shown(name):
    assert f"class {name}(" in inspect.getsource(getattr(sklogreg, name))


def test_every_result_is_pickled_by_a_public_name(base):
    model = GDLogisticRegression(reg_lambda=0).fit(*base)
    search = GDLogisticRegressionCV(reg_lambdas=[1.0]).fit(*base)
    for value in (search, MapFeature().fit(base[0]), summarize(model, *base), compare_with_sklearn(model, *base)):
        saved = pickle.dumps(value)
        assert b"sklogreg." not in saved
        assert (type(pickle.loads(saved)), str(pickle.loads(saved))) == (type(value), str(value))


def test_the_sides_of_an_older_comparison_open():
    assert pickle.loads(b"csklogreg._compare\nSide\n.")._fields[:2] == ("model", "loss")


def test_state_from_a_later_release_is_refused(base):
    model = GDLogisticRegression().fit(*base)
    with pytest.raises(ValueError, match=r"format 99.*Upgrade"):
        GDLogisticRegression().__setstate__(model.__getstate__() | {"_format": 99})
    assert model._stream["format"] == 2
    model._stream["format"] = 3
    with pytest.raises(ValueError, match=r"stream was saved in format 3"):
        model.partial_fit(*base)


@pytest.mark.parametrize("module", [sklogreg, sklogreg.plot, sklogreg.textbook, sklogreg.datasets])
def test_every_public_signature_can_be_shown(module):
    for name in module.__all__:
        assert inspect.ismodule(value := getattr(module, name)) or inspect.signature(value).parameters
