"""New processes: the import, and whatever the first calls compile. The peer does the same with scikit-learn alone."""

import os
import subprocess
import sys
import tempfile
from functools import partial

import numpy as np

from benchmarks.measure import Row, timed

OURS = """
from sklogreg import GDLogisticRegression as Classifier, GDLogisticRegressionCV as Search, MapFeature as Terms
lasso = Classifier(l1_ratio=1)
descents = [Classifier(alpha=0.1), Classifier(alpha=0.01, batch_size=1), Classifier(batch_size=16)]
"""
THEIRS = """
from sklearn.linear_model import LogisticRegression as Classifier, LogisticRegressionCV as Search, SGDClassifier
from sklearn.preprocessing import PolynomialFeatures as Terms
lasso = Classifier(l1_ratio=1, solver="liblinear")
descents = [SGDClassifier("log_loss")] * 3
"""
#: A newcomer's first minutes.
FIRST_RUN = """
import warnings, numpy, scipy.sparse
from sklearn import datasets
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, scale
from sklearn.utils.estimator_checks import check_estimator
warnings.simplefilter("ignore")  # Raw columns make scikit-learn warn, and its checks warn on both sides.
moons = datasets.make_moons(300, noise=0.3, random_state=0)
make_pipeline(StandardScaler(), Terms(6), Classifier()).fit(*moons).score(*moons)
for load in (datasets.load_iris, datasets.load_wine, datasets.load_digits, datasets.load_breast_cancer):
    X, y = load(return_X_y=True)
    Classifier().fit(X, y).predict_proba(X)
X = scale(X)
for form in (numpy.float32, scipy.sparse.csr_array):
    Classifier().fit(form(X), y).predict(form(X))
lasso.fit(X, y)
Search().fit(X, y)
check_estimator(Classifier(), on_fail=None)
"""
DESCENTS = """
for X, y in (moons, datasets.load_iris(return_X_y=True)):
    for model in descents:
        model.fit(scale(X), y)
"""
LARGE_FIT = """
import time, numpy, scipy.sparse
rng = numpy.random.default_rng(0)
X = rng.normal(size=(100_000, 30))
y = (X[:, :{n_classes}] + rng.gumbel(size=(100_000, {n_classes}))).argmax(axis=1)
X = scipy.sparse.csr_array(X * (X > 1)) if {sparse} else X
started = time.perf_counter()
Classifier().fit(X, y)
print(time.perf_counter() - started)
"""


def _seconds(code, cache):
    """The time that the code prints, or else that of its whole process."""
    environment = os.environ | {"NUMBA_CACHE_DIR": cache}
    seconds, printed = timed(partial(subprocess.check_output, [sys.executable, "-c", code], env=environment))
    return float(printed or seconds)


def _race(name, code, filled):
    times = []
    with tempfile.TemporaryDirectory() as folder:
        for turn in range(3):
            cache = os.path.join(folder, str(0 if filled else turn))
            times.append([_seconds(side + code, cache) for side in (OURS, THEIRS)])
    ours, theirs = np.min(times, axis=0)
    return Row(f"{name}, {'filled' if filled else 'empty'} cache", ours, "scikit-learn", theirs)


def cold_start(settings):
    runs = [("first run", FIRST_RUN, False), ("first run with descents", FIRST_RUN + DESCENTS, False)]
    for name, n_classes, sparse in [("dense", 2, False), ("dense", 3, False), ("CSR", 2, True)]:
        code = LARGE_FIT.format(n_classes=n_classes, sparse=sparse)
        runs += [(f"first large fit, {name}, {n_classes} classes", code, filled) for filled in (False, True)]
    return {f"{name} {filled}": partial(_race, name, code, filled) for name, code, filled in runs}
