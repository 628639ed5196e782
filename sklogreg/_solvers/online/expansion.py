"""The curvature that a narrow stream keeps of a chunk: its Hessian, and more for rows whose scores are uncertain."""

import functools
import itertools
from collections.abc import Iterator

import numpy as np
from scipy.linalg import lapack

from sklogreg._objective import hessian
from sklogreg._rows.block import CHUNK_VALUES, Block, Terms
from sklogreg._rows.plain import caution
from sklogreg._solvers.online.chunk import AfterPast
from sklogreg._types import Floats, Integers

#: So many random vectors estimate the standard deviation of each score to about a quarter.
_PROBES = 8
#: A row gets no extra curvature if its scores' variance is under this.
_CERTAIN = 3.0
#: Up to this many coefficients, one product for all the pairs of classes is quicker than sampling their terms.
_LARGEST_PRODUCT = 160


@functools.lru_cache(maxsize=4)
def _noise(size: int) -> Floats:
    return np.asfortranarray(np.random.default_rng(0).standard_normal((size, _PROBES)) / np.sqrt(_PROBES))


def _uncertain_rows(block: Block, errors: Floats) -> Iterator[tuple[Integers, Floats]]:
    """Runs of rows whose scores are uncertain, and draws of those scores' errors: by score, draw and row."""
    flat, (start, stop) = errors.reshape(len(errors), -1), block.span
    offset, length = flat[-1] - block.centre @ flat[:-1], max(CHUNK_VALUES // flat.shape[1], 256)
    for first in range(start, stop, length):
        last = min(first + length, stop)
        X = block.X if last - first == block.X.shape[0] else block.X[first:last]
        draws = flat[:-1].T @ X.T if isinstance(X, np.ndarray) else (X @ flat[:-1]).T
        draws += offset[:, None]
        (rows,) = (np.einsum("pi,pi->i", draws, draws) > _CERTAIN).nonzero()
        if len(rows):
            yield rows + (first - start), draws.take(rows, axis=1).reshape(-1, _PROBES, len(rows))


def _cautious_terms(block: Block, theta: Floats, P: Floats, errors: Floats) -> Iterator[Terms]:
    """The curvature that `caution` adds between each uncertain row's likeliest class and the others."""
    all_scores = None
    for rows, draws in _uncertain_rows(block, errors):
        if all_scores is None:
            all_scores = block.scores(theta).T if block.n_classes > 2 else block.scores(theta).T * [[-0.5], [0.5]]
        scores, rivals, each = all_scores.take(rows, axis=1), P.T.take(rows, axis=1), np.arange(len(rows))
        top = scores.argmax(axis=0)
        if block.n_classes > 2:
            draws -= np.ascontiguousarray(draws[top, :, each].T)
        likeliest, variances = rivals[top, each], np.einsum("kpi,kpi->ki", draws, draws)
        rivals[top, each] = 0.0
        margins = scores[top, each] - scores + np.log((1 - rivals) / likeliest)
        doubts = caution.doubt(margins, variances)
        doubts[top, each] = 0.0
        extra = (
            doubts / caution.overlap(doubts.sum(axis=0)) * (caution.bounding_curvature(margins) - rivals * (1 - rivals))
        )
        rival, kept = (extra * variances > caution.SLIGHT).nonzero()
        if len(kept):
            factor = extra[rival, kept] * block.weight[rows[kept]] if block.weight.size else extra[rival, kept]
            yield hessian.paired(factor, top[kept], rival, rows[kept], block.n_classes)


def _by_one_product(block: Block, P: Floats, columns: Integers) -> Floats:
    """Each pair's Σ weight·pₖ·pₗ·x·xᵀ, as the blocks off the diagonal of Σ weight·(p ⊗ x)(p ⊗ x)ᵀ."""
    roots, size = np.sqrt(block.weight) if block.weight.size else np.ones(block.n_rows), len(columns) + 1
    total, length = np.zeros((block.n_classes * size,) * 2), CHUNK_VALUES // (block.n_classes * size)
    for part in (slice(start, start + length) for start in range(0, block.n_rows, length)):
        rows = np.ascontiguousarray(block.take(part, roots[part], columns).T)
        products = (np.ascontiguousarray(P[part].T)[:, None] * rows).reshape(len(total), -1)
        total += products @ products.T
    low, high = hessian.pairs_of(block.n_classes)
    return total.reshape(block.n_classes, size, block.n_classes, size)[low, :, high]


def _pair_sums(block: Block, theta: Floats, per_row: float, errors: Floats) -> Floats:
    """`hessian.pair_sums` over every column, with the cautious terms."""
    P, columns, n_pairs = block.probabilities(theta), np.arange(block.n_features), hessian.count_pairs(block.n_classes)
    cautious = _cautious_terms(block, theta, P, errors)
    if block.n_classes > 2 and theta.size <= _LARGEST_PRODUCT:
        return _by_one_product(block, P, columns) + block.outer_products(cautious, columns, n_pairs)
    return block.outer_products(itertools.chain(hessian.loss_terms(block, P, per_row), cautious), columns, n_pairs)


def mean_curvature(objective: AfterPast, theta: Floats, factor: Floats, unit: float) -> Floats:
    """The mean curvature of the chunk's rows. ``factor`` is Cholesky's, of the Hessian that says how certain θ is."""
    rows, errors = objective.rows, lapack.dtrtrs(factor, _noise(theta.size))[0] * np.sqrt(unit / objective.total_weight)
    errors = errors.reshape(*theta.shape, _PROBES)
    if rows.n_classes > 2:
        errors = (np.eye(rows.n_classes) - 1 / rows.n_classes) @ errors
    sums = rows.sum(_pair_sums, theta, objective.plan().n_terms / rows.n_rows, errors)
    sums *= 1 / rows.class_totals.sum()
    return hessian.assemble(sums, rows.n_classes)
