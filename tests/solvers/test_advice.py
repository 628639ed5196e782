"""A run that falls short says so, and its one remedy helps."""

import ast
import re

import numpy as np
import pytest
from sklearn.preprocessing import scale

from oracles import dense_data, minimum, with_warnings
from sklogreg import GDLogisticRegression, MapFeature


def run(X, y, weight=None, **options):
    model, texts = with_warnings(GDLogisticRegression(**{"random_state": 0} | options).fit, X, y, weight)
    assert len(texts) <= 1
    return model, "".join(texts)


def remedy(warning):
    """The parameters that a warning says to try."""
    _, suggestion = warning.split("try ")
    return {name: ast.literal_eval(value) for name, value in re.findall(r'(\w+)=("auto"|None|[\d.e+-]*\d)', suggestion)}


def assert_the_remedy_helps(X, y, weight, options, model, warning, least):
    changes = remedy(warning)
    assert all(model.get_params()[name] != value for name, value in changes.items())
    better, _ = run(X, y, weight, **options | changes)
    assert better.converged_ or better.loss_ - least < (model.loss_ - least) / 2, warning


@pytest.mark.parametrize("batch_size", [None, 1, 32])
@pytest.mark.parametrize(("raw", "n_classes"), [(False, 2), (True, 2), (False, 3), (True, 3)])
def test_no_rate_falls_short_in_silence(raw, n_classes, batch_size):
    X, y = dense_data(200, 4, n_classes, raw=raw)
    least = minimum(X, y, 0.1)
    for alpha in np.logspace(-6, 3, 19):
        options = {"alpha": alpha, "batch_size": batch_size, "reg_lambda": 0.1}
        model, warning = run(X, y, **options)
        assert model.loss_ / least - 1 <= (1.04e-3 if model.converged_ else np.inf if warning else 0.0101)
        if warning:
            assert "alpha is the learning rate, and reg_lambda is the penalty" in warning
            assert_the_remedy_helps(X, y, None, options, model, warning, least)


def random_run(seed):
    rng = np.random.default_rng(seed)

    def pick(*values):
        return values[rng.integers(len(values))]

    n, kind = pick(40, 120, 400), pick("normal", "raw", "correlated", "rescaled", "mapped")
    X, y = dense_data(n, pick(2, 3, 8, 25), pick(2, 2, 3, 5), raw=kind in ("raw", "correlated"), seed=seed)
    X = {
        "correlated": scale(X),
        "rescaled": X * 10 ** rng.uniform(-2, 1.5),
        "mapped": MapFeature(pick(2, 4, 6)).fit_transform(X[:, :2]),
    }.get(kind, X)
    options = {
        "alpha": pick("auto", *10 ** rng.uniform(-5, 2.5, 9)),
        "batch_size": pick(None, None, 1, 4, 16, 64),
        "reg_lambda": pick(0, 0.01, 1, 1, 100),
        "l1_ratio": pick(0, 0, 0, 0, 0.5, 1),
        "max_iter": pick(1000, 1000, 1000, 100, 10, 2),
        "schedule": pick(*["constant"] * 6, "invscaling", "adaptive"),
        "iter_unit": pick(*["epoch"] * 7, "update"),
        "shuffle": rng.random() < 0.9,
        "random_state": seed,
    }
    return X, y, pick(None, None, None, rng.exponential(size=n)), options


@pytest.mark.parametrize(
    "first_seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(40, 400, 40))]
)
def test_following_the_advice_converges_or_halves_the_gap(first_seed):
    with_figures = 0
    for seed in range(first_seed, first_seed + 40):
        X, y, weight, options = random_run(seed)
        model, warning = run(X, y, weight, **options)
        if "Set reg_lambda above 0" in warning:
            assert "separated" not in run(X, y, weight, **options | {"reg_lambda": 1})[1]
        elif warning:
            least = run(X, y, weight, reg_lambda=model.reg_lambda, l1_ratio=model.l1_ratio)[0].loss_
            assert_the_remedy_helps(X, y, weight, options, model, warning, least)
            with_figures += "default method" not in warning
    # The default method always helps, so it must not be the only advice.
    assert with_figures >= 5


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"alpha": 1e-4}, "is too small"),
        ({"alpha": 30}, "is too large"),
        ({"alpha": 1, "batch_size": 1}, "is too large"),
        ({"alpha": 1, "max_iter": 12}, "needs more iterations"),
        ({"alpha": 1, "max_iter": 12, "stop": "cost"}, "needs more iterations"),
        ({"alpha": 1, "max_iter": 12, "stop": "grad"}, "needs more iterations"),
        ({"alpha": 100, "stop": "iter"}, "is too large"),
        ({"max_iter": 2}, "needs more iterations"),
        ({"batch_size": 1, "max_iter": 3, "iter_unit": "update"}, "default method"),
    ],
)
def test_each_cause_is_told_apart(base, options, words):
    model, warning = run(*base, **options)
    assert words in warning
    assert_the_remedy_helps(*base, None, options, model, warning, minimum(*base))


def test_a_sound_rate_on_the_microchips_is_given_enough_epochs(chips):
    X, y = MapFeature().fit_transform(scale(chips[0])), chips[1]
    ((name, advised),) = remedy(run(X, y, alpha=0.1)[1]).items()
    model, _ = run(X, y, alpha=0.1, **{name: advised})
    assert (name, model.converged_, model.n_iter_[0]) == ("max_iter", True, 2642)
    assert advised < 3 * 2642


def test_unequal_terms_are_named_and_the_scaler_is_not_blamed():
    X, y = dense_data(200, 2)
    _, warning = run(MapFeature().fit_transform(scale(X)), y, alpha=1, reg_lambda=0.01, max_iter=100)
    assert "terms that reach the classifier differ in size" in warning
    assert remedy(warning) == {"alpha": "auto", "max_iter": 1000}


def test_scikit_learns_way_to_ask_for_no_penalty_is_explained(base):
    with pytest.raises(ValueError, match=r"learning rate above 0 \(the penalty is reg_lambda\)"):
        GDLogisticRegression(alpha=0).fit(*base)
