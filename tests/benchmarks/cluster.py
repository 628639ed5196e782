"""Fits on a `LocalCluster` of two worker processes, with the blocks persisted."""

import warnings
from functools import partial

import numpy as np

from benchmarks.measure import Row, best_times, timed
from oracles import cost, dense_data
from sklogreg import GDLogisticRegression


def _on_cluster(X, y, n_blocks, measure):
    import dask.array as da
    from distributed import Client, wait

    with Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0") as client:
        length = len(y) // n_blocks

        def scattered(values):
            parts = [values[first : first + length] for first in range(0, len(y), length)]
            futures = [client.scatter(part, workers=[k % 2], hash=False) for k, part in enumerate(parts)]
            blocks = [
                da.from_delayed(future, part.shape, part.dtype) for future, part in zip(futures, parts, strict=True)
            ]
            # Copied on the workers, like any computed block. As received, the buffers may be unaligned.
            return da.concatenate(blocks).map_blocks(np.array).persist()

        arrays = scattered(X), scattered(y)
        wait(arrays)
        model = GDLogisticRegression().fit(*arrays)
        return best_times([partial(model.fit, *arrays)])[0], model, measure(*arrays)


def _against_memory():
    X, y = dense_data(4_000_000, 100)
    local = GDLogisticRegression().fit(X, y)
    (alone,) = best_times([partial(local.fit, X, y)])
    seconds, model, _ = _on_cluster(X, y, 8, lambda *_: None)
    least = min(model.loss_, local.loss_)
    return Row(
        "normal 4,000,000×100, 8 blocks",
        seconds,
        "sklogreg in memory",
        alone,
        model.loss_ / least - 1,
        local.loss_ / least - 1,
    )


def _against_dask_ml():
    from dask_ml.linear_model import LogisticRegression

    X, y = dense_data(1_000_000, 50)
    J = partial(cost, X=X, y=y)
    least = GDLogisticRegression(tol=1e-12).fit(X, y).loss_

    def fastest(*arrays):
        best = (float("inf"), "none", float("nan"))
        # dask-ml's "lbfgs" passes an argument that SciPy no longer takes.
        for solver in ("newton", "admm", "gradient_descent", "proximal_grad"):
            for max_iter in (2, 3, 4, 5, 6, 8, 12, 20, 40, 100):
                peer = LogisticRegression(solver=solver, max_iter=max_iter, tol=1e-12)
                with warnings.catch_warnings(action="ignore"):
                    seconds = timed(partial(peer.fit, *arrays))[0]
                if J(peer) <= least * (1 + 1e-6):
                    best = min(best, (seconds, f"dask-ml {solver}", J(peer) / least - 1))
                    break
                if seconds > min(best[0], 60):
                    break
        return best

    seconds, model, (peer_seconds, peer, peer_gap) = _on_cluster(X, y, 8, fastest)
    return Row(
        "normal 1,000,000×50, 8 blocks",
        seconds,
        peer,
        peer_seconds,
        J(model) / least - 1,
        peer_gap,
    )


def cluster(settings):
    return {"memory": _against_memory, "dask-ml": _against_dask_ml}
