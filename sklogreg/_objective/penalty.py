"""The elastic-net penalty: l2/2·‖W‖² + l1·‖W‖₁, where W is θ without its last row, the intercept."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg.blas import daxpy

from sklogreg._types import Floats


def _on_coefficients(strength: float, n_rows: int) -> Floats:
    column = np.zeros((n_rows, 1))
    column[:-1] = strength
    return column


@dataclass(frozen=True)
class Penalty:
    """The two strengths, on the scale of the mean loss. A penalty is false if both are zero."""

    l2: float = 0.0
    l1: float = 0.0

    @classmethod
    def of(cls, reg_lambda: float, l1_ratio: float, total_weight: float) -> Penalty:
        """The penalty that the estimator's parameters ask for."""
        strength = float(reg_lambda) / total_weight
        return cls(strength * (1 - float(l1_ratio)), strength * float(l1_ratio))

    def __bool__(self) -> bool:
        return bool(self.l2 or self.l1)

    def value(self, theta: Floats) -> float:
        """Both terms."""
        weights = theta[:-1]
        ridge = self.l2 / 2 * float(np.vdot(weights, weights)) if self.l2 else 0.0
        return ridge + self.l1 * float(np.abs(weights).sum()) if self.l1 else ridge

    def values(self, thetas: Floats) -> Floats:
        """`value` for each θ of a stack."""
        sizes = np.abs(thetas[:, :-1]).reshape(len(thetas), -1)
        return np.asarray(np.vecdot(sizes, self.l2 / 2 * sizes + self.l1))

    def gradient(self, theta: Floats) -> Floats:
        """The gradient of the L2 term, for one θ or a stack. It is also that term's Hessian times θ."""
        gradient = self.l2 * theta
        gradient[..., -1, :] = 0.0
        return gradient

    def add_gradient(self, theta: Floats, total: Floats) -> None:
        """Add `gradient` to a contiguous array in place, which spares a long θ two sweeps."""
        if self.l2:
            daxpy(theta.ravel(), total.ravel(), theta.size - theta.shape[1], self.l2)

    def curvature(self, n_rows: int) -> Floats:
        """The second derivative of the L2 term, as a column with an entry for each row of θ."""
        return _on_coefficients(self.l2, n_rows)

    def thresholds(self, n_rows: int) -> Floats:
        """The slope of the L1 term, in the same form. A coefficient whose gradient is smaller stays at zero."""
        return _on_coefficients(self.l1, n_rows)

    def prox(self, theta: Floats, step_size: float) -> Floats:
        """The proximal step of the L1 term: each coefficient moves towards zero by step_size·l1, but not past it."""
        if not self.l1:
            return theta
        reach = step_size * self.thresholds(len(theta))
        return theta - np.clip(theta, -reach, reach)

    def subgradient(self, theta: Floats, gradient: Floats) -> Floats:
        """J's smallest subgradient, from the gradient of all but its L1 term, for one θ or a stack."""
        if not self.l1:
            return gradient
        result = gradient + self.l1 * np.sign(theta)
        result -= np.minimum(np.maximum(gradient, -self.l1), self.l1) * (theta == 0)
        result[..., -1, :] = gradient[..., -1, :]
        return result

    # With more than two classes, adding one number to a whole row of θ changes no probability. The penalty decides.

    def least_shift(self, theta: Floats) -> Floats:
        """θ with each row shifted to where its penalty is least."""
        width = theta.shape[1]
        if width == 1:
            return theta
        # The penalty's slope in the shift is zero between two coefficients, or jumps past zero at one of them. So the
        # best shift is the median of the coefficients and of the places where each piece's slope would vanish.
        means = theta.mean(axis=1, keepdims=True)
        vanishing = means + np.arange(width, -width - 1, -2) * (self.l1 / max(self.l2 * width, 1e-200))
        if not self.l2 and width % 2 == 0:
            vanishing[:, width // 2] = 0.0  # Any shift between the middle two will do, so take the least.
        shift = np.sort(np.hstack([theta, vanishing]), axis=1)[:, width]
        shift[-1] = means[-1, 0]
        return np.asarray(theta - shift[:, None])

    def sparsest(self, theta: Floats) -> Floats:
        """The one θ to report, of those that have the same probabilities and the same penalty.

        Under L1 alone and with an even number of classes, a row can shift freely between its two middle coefficients.
        Where it came to rest would depend on rounding, so the lower of the two is set to zero.
        """
        if self.l2 or not self.l1 or theta.shape[1] % 2:
            return theta
        shift = np.sort(theta, axis=1)[:, (theta.shape[1] - 1) // 2, None]
        shift[-1] = 0.0
        return np.asarray(theta - shift)
