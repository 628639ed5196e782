"""Descents and streams, pass for pass against their peers."""

from functools import partial

import numpy as np
from sklearn.base import clone
from sklearn.linear_model import SGDClassifier

from benchmarks import cases
from benchmarks.measure import Row, best_times, each, quietly, race
from oracles import cost, dense_data
from sklogreg import GDLogisticRegression


def epochs(settings):
    """One stochastic epoch, which for sklogreg includes J before and after."""

    def one(case):
        X, y, _ = case.data()
        ours = GDLogisticRegression(alpha=1e-3, batch_size=1, stop="iter", max_iter=1, random_state=0)
        theirs = SGDClassifier("log_loss", alpha=1 / len(y), learning_rate="constant", eta0=1e-3, max_iter=1, tol=None)
        return race(case.name, partial(ours.fit, X, y), {"SGDClassifier": partial(theirs.fit, X, y)})

    group = [
        cases.dense(1000, 10),
        cases.dense(100_000, 50, form=cases.fortran),
        cases.dense(100_000, 50, form=cases.single),
        cases.dense(100_000, 20),
        cases.dense(1_000_000, 10),
        cases.dense(200_000, 100),
        cases.dense(100_000, 20, 5),
    ]
    return each(one, [*group, cases.words(200_000, 50_000, 30)])


def course(settings):
    """The course's descent at equal settings."""

    def one(n, batch_size, n_epochs):
        from mlxtend.classifier import LogisticRegression as Theirs

        X, y = dense_data(n, 2 if n == 100 else 20)
        size = batch_size or n
        ours = GDLogisticRegression(
            alpha=0.01, reg_lambda=0, batch_size=size, stop="iter", max_iter=n_epochs, random_state=0
        )
        # mlxtend sums a batch's gradients where the course averages them.
        theirs = Theirs(eta=0.01 / size, epochs=n_epochs, minibatches=n // size, random_seed=0)
        return race(
            f"{n:,} rows, batches of {size:,}, {n_epochs} epochs",
            partial(ours.fit, X, y),
            {"mlxtend": partial(theirs.fit, X, y)},
        )

    runs = [(100, None, 1000), (100, 10, 100), (100, 1, 50), (10_000, None, 100), (10_000, 100, 20), (10_000, 1, 2)]
    return {str(run): partial(one, *run) for run in [*runs, (500_000, None, 10), (500_000, 1000, 3)]}


def stop_auto(settings):
    """A descent under `stop="auto"`, against the same epochs under "iter". Each row is its data's worst setting."""

    def compare(name, X, y, **options):
        auto = GDLogisticRegression(**options, random_state=0)
        n_epochs = int(quietly(auto.fit, X, y).n_iter_[0])
        counted = clone(auto).set_params(stop="iter", max_iter=n_epochs)
        setting = ", ".join(f"{key}={value}" for key, value in options.items() if key != "max_iter")
        calls = [partial(quietly, model.fit, X, y) for model in (auto, counted)]
        seconds, bare = best_times(calls, rounds=2)
        return Row(f"{name}: {setting}, {n_epochs} epochs", seconds, '2 × "iter" + 10 ms', 2 * bare + 0.01)

    def one(case):
        X, y, _ = case.data()
        return min(
            (
                compare(case.name, X, y, alpha=alpha, batch_size=size, **penalty, max_iter=max_iter)
                for alpha, size in [(0.1, None), (0.001, 1), ("auto", 32)]
                for penalty in [{"reg_lambda": 0}, {"reg_lambda": 1}, {"l1_ratio": 1}]
                for max_iter in [1, 10, 100]
            ),
            key=lambda row: row.ratio,
        )

    return each(one, cases.DESCENTS)


def streams(settings):
    """One pass of `partial_fit`. The gaps show what each side's pass is worth."""

    def one(case, alpha, size):
        X, y, _ = case.data()
        order, classes, models = np.random.default_rng(0).permutation(len(y)), np.unique(y), {}
        chunks = [(X[order[i : i + size]], y[order[i : i + size]]) for i in range(0, min(len(y), 500 * size), size)]

        def feed(side, make):
            models[side] = make()
            for chunk in chunks:
                models[side].partial_fit(*chunk, classes)

        ours = partial(GDLogisticRegression, alpha=alpha, batch_size=None if alpha == "auto" else 1, random_state=0)
        theirs = partial(SGDClassifier, "log_loss", alpha=1 / len(y), random_state=0)
        if alpha != "auto":
            theirs = partial(theirs, learning_rate="constant", eta0=alpha)
        name = f"alpha={alpha}, chunks of {size:,}, {case.name}"
        row = race(name, partial(feed, 0, ours), {"SGDClassifier": partial(feed, 1, theirs)}, rounds=3)
        least = GDLogisticRegression().fit(X, y).loss_
        row.gap, row.peer_gap = (cost(models[side], X, y) / least - 1 for side in (0, 1))
        return row

    raw = [
        *(case for name in ["flights", "credit_default", "shuttle", "a9a", "w8a"] for case in cases.real(name)),
        cases.words(50_000, 20_000, 30),
        cases.words(20_000, 10_000, 30, 10),
        cases.dense(30_000, 20, 5),
        cases.dense(20_000, 100),
        cases.dense(20_000, 500),
        cases.dense(10_000, 1000),
    ]
    return (
        each(one, raw, "auto", 1000)
        | each(one, [cases.dense(500, 5), cases.words(500, 20_000, 30)], "auto", 1)
        | each(one, [cases.dense(100_000, 20), cases.words(50_000, 20_000, 30)], 0.01, 1000)
    )


def passes(settings):
    """The loss and its gradient, against the bare product that reads X once."""

    count = 20

    def repeat(call):
        for _ in range(count):
            call()

    def one(case):
        X, y, _ = case.data()
        fits = [GDLogisticRegression(alpha=0.1, stop="iter", max_iter=n) for n in (1, 1 + count)]
        products = partial(repeat, partial(np.matmul, X, np.ones(X.shape[1], X.dtype)))
        short, long, bare = best_times([partial(model.fit, X, y) for model in fits], [products], rounds=5)
        return Row(case.name, (long - short) / count, "X @ w", bare / count)

    shapes = [
        (1_000_000, 50),
        (400_000, 200),
        (50_000, 1000),
        (5000, 10_000),
        (500_000, 100, 2, cases.fortran),
        (1_000_000, 100, 2, cases.single),
    ]
    return each(one, [cases.dense(*shape) for shape in shapes])
