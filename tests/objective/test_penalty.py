"""Each part of the penalty against its definition."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from sklogreg._objective.penalty import Penalty


@pytest.mark.parametrize("seed", range(12))
def test_the_parts_agree_with_the_value(seed):
    rng = np.random.default_rng(seed)
    l2, l1 = rng.random(2) * [seed % 3 > 0, seed % 3 < 2]
    penalty, (theta, v) = Penalty(l2, l1), rng.normal(size=(2, 6, 1 + seed % 4))
    assert penalty.value(theta) == pytest.approx(l2 / 2 * np.sum(theta[:-1] ** 2) + l1 * np.abs(theta[:-1]).sum())
    assert_allclose(penalty.values(np.array([theta, v])), [penalty.value(theta), penalty.value(v)])
    slope = (penalty.value(theta + 1e-7 * v) - penalty.value(theta - 1e-7 * v)) / 2e-7
    assert np.vdot(penalty.subgradient(theta, penalty.gradient(theta)), v) == pytest.approx(slope, rel=1e-5)
    penalty.add_gradient(v, total := theta.copy())
    assert_allclose(total - theta, penalty.curvature(6) * v, atol=1e-15)

    # The proximal step minimises ‖x − θ‖²/2t plus the L1 term, so zero is a subgradient of that sum.
    shrunk = penalty.prox(theta, 2.0)
    assert_allclose(penalty.subgradient(shrunk, (shrunk - theta) / 2.0), 0, atol=1e-15)


@pytest.mark.parametrize("width", [3, 4])
@pytest.mark.parametrize("penalty", [Penalty(1, 0), Penalty(0, 1), Penalty(0.3, 1)], ids=str)
def test_no_shift_of_a_row_beats_the_least(penalty, width):
    rng = np.random.default_rng(width)
    theta = rng.normal(size=(5, width))
    best = penalty.sparsest(penalty.least_shift(theta))
    assert_allclose(np.diff(best), np.diff(theta))
    assert penalty.values(best + rng.normal(0, 0.02, (200, 5, 1))).min() >= penalty.value(best) - 1e-12
