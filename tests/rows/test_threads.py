"""Threads, processes, signals and the compile cache."""

import os
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import joblib
import pytest
from numpy.testing import assert_array_equal
from threadpoolctl import threadpool_info, threadpool_limits

import sklogreg
from oracles import dense_data
from sklogreg import GDLogisticRegression
from sklogreg._rows.threads import single_threaded_blas, thread_count

PREAMBLE = """
import os, signal, sys, numpy as np
from sklogreg import GDLogisticRegression
rng = np.random.default_rng(0)
X = rng.normal(size=(100_000, 10))
y = X[:, 0] > rng.normal(size=100_000)
"""
posix = pytest.mark.skipif(os.name != "posix", reason="needs fork and signals")


def python(code, package_in=None, **environment):
    environment |= {"PYTHONPATH": str(package_in)} if package_in else {}
    done = subprocess.run(
        [sys.executable, "-P", "-c", code], env=os.environ | environment, capture_output=True, text=True, timeout=200
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def fit(seed=0):
    return GDLogisticRegression().fit(*dense_data(60_000, 10, 2 + seed % 2, seed=seed)).coef_


@pytest.mark.parametrize("seed", [0, 1])
def test_the_thread_count_changes_no_bit(seed):
    with threadpool_limits(1):
        assert thread_count() == 1
        alone = fit(seed)
    assert_array_equal(fit(seed), alone)


def test_the_count_follows_the_environment_and_joblib():
    assert python("from sklogreg._rows.threads import *; print(thread_count())", OMP_NUM_THREADS="1") == ["1"]
    counts = joblib.Parallel(2)(joblib.delayed(thread_count)() for _ in range(2))
    assert max(counts) <= max(1, joblib.cpu_count() // 2)


def test_fits_at_once_agree_and_leave_blas_as_it_was():
    expected, before = [fit(seed) for seed in range(4)], threadpool_info()
    with ThreadPoolExecutor(4) as pool:
        running = pool.map(fit, range(4))
        assert_array_equal(fit(), expected[0])
    for coef, right in zip(running, expected, strict=True):
        assert coef == pytest.approx(right, abs=1e-10)
    assert threadpool_info() == before


def blas_threads():
    return {library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"}


def in_a_thread(call):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(call).result()


def test_the_thread_count_changes_no_bit_of_an_l1_fit_in_a_worker_thread(real):
    X, y = real("letter")

    def fit_with(count):
        with threadpool_limits(count):
            return GDLogisticRegression(l1_ratio=1).fit(X, y).coef_

    assert_array_equal(in_a_thread(lambda: fit_with(1)), in_a_thread(lambda: fit_with(2)))


def test_a_worker_thread_holds_blas_too():
    def held():
        with single_threaded_blas():
            return blas_threads()

    assert in_a_thread(held) == {1}


def test_blas_is_held_until_the_last_of_two_overlapping_fits_ends():
    before, first, second = blas_threads(), single_threaded_blas(), single_threaded_blas()
    with ThreadPoolExecutor(1) as other:
        other.submit(first.__enter__).result()
        with second:
            other.submit(first.__exit__, None, None, None).result()
            assert blas_threads() == {1}
    assert blas_threads() == before


def test_another_thread_can_limit_blas_after_a_fit():
    def limited():
        with threadpool_limits(1):
            return blas_threads()

    fit()
    assert in_a_thread(limited) == {1}


@pytest.mark.slow
def test_a_thread_that_outlives_the_main_script():
    code = """
import threading
model = GDLogisticRegression().fit(X, y)
def late():
    threading.main_thread().join()
    print(GDLogisticRegression().fit(X, y).loss_ == model.loss_, len(model.predict(X)))
threading.Thread(target=late).start()
"""
    assert python(PREAMBLE + code) == ["True", "100000"]


@posix
@pytest.mark.slow
def test_a_fit_leaves_no_thread_for_a_fork_to_warn_of():
    # pyarrow, which some releases of scikit-learn import, keeps a thread of its own. So two forks are compared.
    code = """
import psutil, warnings
def fork(child_status):
    with warnings.catch_warnings(record=True, action="always") as caught:
        child = os.fork()
    if child == 0:
        signal.alarm(60)
        os._exit(child_status())
    return os.wait()[1], len(caught), psutil.Process().num_threads()
before = fork(int)
first = GDLogisticRegression().fit(X, y).loss_
after = fork(lambda: int(GDLogisticRegression().fit(X, y).loss_ != first))
print(after[0], after == before, GDLogisticRegression().fit(X, y).loss_ == first)
"""
    assert python(PREAMBLE + code) == ["0", "True", "True"]


@posix
@pytest.mark.parametrize("batch_size", [None, 1])
def test_ctrl_c_stops_an_endless_fit_and_loses_nothing(batch_size):
    X, y = dense_data(100_000, 10)
    model = GDLogisticRegression(alpha=0.01, batch_size=batch_size, stop="iter", max_iter=1).fit(X, y)
    coef, before = model.coef_, threadpool_info()
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_REAL, 0.2)
    with pytest.raises(KeyboardInterrupt):
        model.set_params(max_iter=10**9).fit(X, y)
    signal.signal(signal.SIGALRM, previous)
    assert model.coef_ is coef
    assert threadpool_info() == before


# The kernel that is quickest to compile.
SEARCH = """
import numpy, sklogreg
from sklogreg._rows.compiled.csr import has_duplicates
print(has_duplicates(numpy.uint32([1, 1]), numpy.uint32([0, 2]), numpy.full(2, -1)), sklogreg.__file__)
"""


@pytest.fixture
def installed(tmp_path):
    """A copy of the package, with no cache."""
    ignore = shutil.ignore_patterns("__pycache__")
    return Path(shutil.copytree(Path(sklogreg.__file__).parent, tmp_path / "sklogreg", ignore=ignore))


@posix
@pytest.mark.slow
def test_no_writable_folder(installed):
    # A file where each cache folder would go stops even root.
    blocked = installed / "_rows" / "compiled" / "__pycache__"
    blocked.touch()
    places = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(blocked))
    assert python(SEARCH, installed.parent, **places) == ["True", str(installed / "__init__.py")]
    assert not list(installed.parent.rglob("*.nbi"))


@pytest.mark.slow
def test_each_signature_and_each_state_of_the_sources_has_its_own_cache_entry(installed, tmp_path):
    cache = {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    python(SEARCH + SEARCH.replace("uint32", "uint64"), tmp_path, **cache)
    assert len(list(tmp_path.rglob("*.nbi"))) == 2
    with (installed / "_rows" / "compiled" / "lanes.py").open("a") as helper:
        helper.write("# changed\n")
    python(SEARCH, tmp_path, **cache)
    assert len(list(tmp_path.rglob("*.nbi"))) == 3


@pytest.mark.slow
def test_each_processor_has_its_own_cache_entry(tmp_path):
    python(SEARCH, NUMBA_CACHE_DIR=str(tmp_path))
    python(SEARCH, NUMBA_CACHE_DIR=str(tmp_path), NUMBA_CPU_NAME="generic")
    assert len(list(tmp_path.rglob("*.nbi"))) == 2


@pytest.mark.slow
def test_an_upgrade_under_a_running_process_does_not_put_old_code_in_the_new_cache(installed, tmp_path):
    upgrade = f"""
import pathlib, sklogreg._rows.compiled.csr
path = pathlib.Path({str(installed / "_rows" / "compiled" / "lanes.py")!r})
path.write_text(path.read_text() + "# changed")
"""
    python(upgrade + SEARCH, tmp_path, NUMBA_CACHE_DIR=str(tmp_path / "cache"))
    python(SEARCH, tmp_path, NUMBA_CACHE_DIR=str(tmp_path / "cache"))
    assert len(list(tmp_path.rglob("*.nbi"))) == 2


@pytest.mark.parametrize("pattern", ["*.nbi", "*.nbc"])
@pytest.mark.slow
def test_a_truncated_cache_file_is_replaced(tmp_path, pattern):
    python(SEARCH, NUMBA_CACHE_DIR=str(tmp_path))
    (path,) = tmp_path.rglob(pattern)
    path.write_bytes(path.read_bytes()[:100])
    assert python(SEARCH, NUMBA_CACHE_DIR=str(tmp_path))[0] == "True"
    assert path.stat().st_size > 100


@posix
@pytest.mark.slow
def test_a_full_disk(tmp_path):
    no_room = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (10, 10)); "
    assert python(no_room + SEARCH, NUMBA_CACHE_DIR=str(tmp_path), PYTHONDONTWRITEBYTECODE="1")[0] == "True"
    assert not list(tmp_path.rglob("*.nbc"))


def test_disabling_the_compiler_is_named_as_the_cause():
    code = "try: GDLogisticRegression().fit(X, y)\nexcept RuntimeError as error: print(error)"
    assert "NUMBA_DISABLE_JIT." in python(PREAMBLE + code, NUMBA_DISABLE_JIT="1")


def test_optional_libraries_load_only_on_use():
    assert python("import sys, sklogreg; print(*{'dask', 'matplotlib'} & set(sys.modules), 'none')") == ["none"]
