import os

import matplotlib
import pytest

from oracles import base_data, data_file, read_npz

matplotlib.use("Agg")

QUICK_SEEDS = 12


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Leave all but the first seeds of each property test to `-m slow`."""
    for item in items:
        if hasattr(item, "callspec") and item.callspec.params.get("seed", 0) >= QUICK_SEEDS:
            item.add_marker(pytest.mark.slow)


@pytest.fixture(scope="session")
def real_file():
    """Find a file of real data, or skip."""

    def find(name):
        return data_file(name) or pytest.skip(f"{name} is not in $SKLOGREG_DATA ({os.environ.get('SKLOGREG_DATA')})")

    return find


@pytest.fixture(scope="session")
def real(real_file):
    return lambda name: read_npz(real_file(f"{name}.npz"))


@pytest.fixture
def base():
    return base_data()


@pytest.fixture
def marks(real_file):
    from sklogreg.datasets import fetch_exam_scores

    real_file("ex2data1.txt")
    return fetch_exam_scores(return_X_y=True)


@pytest.fixture
def chips(real_file):
    from sklogreg.datasets import fetch_microchips

    real_file("ex2data2.txt")
    return fetch_microchips(return_X_y=True)


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    from matplotlib import pyplot

    pyplot.close("all")
