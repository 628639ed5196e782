"""Polynomial terms: how they are numbered, and which loop makes them."""

import functools
import math
from typing import Literal, NamedTuple

import numpy as np

from sklogreg._rows.compiled.layout import csr_form
from sklogreg._rows.plain import monomials as plain
from sklogreg._rows.source import spans
from sklogreg._rows.threads import parallel_sum
from sklogreg._types import Array, Integers, Matrix, Span

#: Nanoseconds to write a value to fresh memory.
_WRITE_COST = 1.5
#: Up to so many dense or sparse terms, NumPy writes them within a few milliseconds, and nothing is compiled.
_SMALL_DENSE, _SMALL_SPARSE = 2**22, 2**17


class Recipe(NamedTuple):
    """Which monomials to keep: those from degree ``low`` to ``high``, after the constant if ``bias``."""

    low: int
    high: int
    interaction_only: bool
    bias: bool

    def up_to(self, degree: int, n_columns: int) -> int:
        """The number of monomials of at most this degree, with the constant."""
        if self.interaction_only:
            return sum(math.comb(n_columns, k) for k in range(min(degree, n_columns) + 1))
        return math.comb(n_columns + degree, n_columns)

    def skipped(self, n_columns: int) -> int:
        """The number of monomials before the first that is kept, with the constant."""
        return self.up_to(max(self.low - 1, 0), n_columns)

    def count(self, n_columns: int) -> int:
        """The number of terms that are kept."""
        return self.up_to(self.high, n_columns) - self.skipped(n_columns) + self.bias


@functools.lru_cache(maxsize=8)
def _layout(n_columns: int, degree: int, interaction_only: bool) -> tuple[Integers, Integers]:
    """For each degree and column, the first earlier monomial that the column multiplies, and how many it does."""
    firsts, lengths = np.zeros((2, degree, n_columns), np.intp)
    made, first = 1, np.zeros(n_columns, np.intp)
    for step in range(degree):
        firsts[step], lengths[step] = first, made - first
        ends = made + np.cumsum(lengths[step])
        made, first = ends[-1], ends if interaction_only else ends - lengths[step]
    return firsts, lengths


def _offsets(firsts: Integers, lengths: Integers) -> Integers:
    """For each degree and column, how far a monomial lies after the earlier one that it is made from."""
    return np.asarray(1 + np.cumsum(lengths).reshape(lengths.shape) - lengths - firsts)


@functools.lru_cache(maxsize=8)
def _runs(n_columns: int, degree: int, interaction_only: bool) -> Integers:
    """The ``runs`` from which dense terms are made."""
    firsts, lengths = _layout(n_columns, degree, interaction_only)
    used = lengths.nonzero()
    return np.column_stack([used[1], firsts[used], firsts[used] + lengths[used]])


def expand_dense(X: Array, recipe: Recipe, order: Literal["C", "F"]) -> tuple[Array, bool]:
    """The terms, and whether they are all finite."""
    runs, bias = _runs(X.shape[1], recipe.high, recipe.interaction_only), recipe.bias
    n_terms, skipped = recipe.up_to(recipe.high, X.shape[1]), recipe.skipped(X.shape[1])
    # In Fortran order NumPy is as quick as a kernel, but it has to store the terms that are not kept.
    if len(X) * n_terms <= _SMALL_DENSE or (order == "F" and skipped == 1):
        with np.errstate(all="ignore"):
            out = plain.expand_columns(X, runs, n_terms)[:, skipped - bias :]
            out[:, :bias] = 1.0
            bounded = np.power(max(X.max(), -X.min()), recipe.high) < np.finfo(X.dtype).max / 2
        return np.asarray(out, order=order), bool(bounded or np.isfinite(out).all())
    from sklogreg._rows.compiled import monomials

    out = np.empty((len(X), n_terms - skipped + bias), X.dtype)

    def count_faults(rows: Span) -> int:
        return not monomials.expand_rows(X, out, runs, rows, skipped, bias, np.ones(n_terms, X.dtype))

    faults = parallel_sum(count_faults, spans(len(X), _WRITE_COST * len(X) * n_terms))
    return np.asarray(out, order=order), not faults


def sparse_size(X: Matrix, recipe: Recipe) -> int:
    """The most values that the terms of CSR rows take, with the scratch space of one thread."""
    tally = np.bincount(np.diff(X.indptr))
    scratch = recipe.up_to(recipe.high, len(tally) - 1)
    return scratch + sum(int(tally[length]) * recipe.count(length) for length in np.flatnonzero(tally).tolist())


def expand_sparse(X: Matrix, recipe: Recipe) -> tuple[Matrix, bool]:
    """The terms of CSR rows in canonical format, and whether they are all finite."""
    lengths, width = np.diff(X.indptr), recipe.count(X.shape[1])
    tally = np.bincount(lengths)
    counts = np.zeros(len(tally), np.intp)
    counts[tally > 0] = [recipe.count(length) for length in np.flatnonzero(tally).tolist()]
    size, fullest = int(tally @ counts), recipe.up_to(recipe.high, len(tally) - 1)
    ends: Integers = np.zeros(X.shape[0] + 1, np.int32 if max(size, width) < 2**31 else np.int64)
    np.cumsum(counts[lengths], out=ends[1:])
    offsets = _offsets(*_layout(X.shape[1], recipe.high, recipe.interaction_only))
    skipped = recipe.skipped(X.shape[1])
    if sparse_size(X, recipe._replace(low=0)) <= _SMALL_SPARSE:
        with np.errstate(all="ignore"):
            rows, numbers, values = plain.expand_sparse(X, offsets, recipe.interaction_only)
        kept = np.flatnonzero((numbers >= skipped) | ((numbers == 0) & recipe.bias))
        kept = kept[np.lexsort((numbers[kept], rows[kept]))]
        values, columns = values[kept], np.maximum(numbers[kept] - skipped + recipe.bias, 0).astype(ends.dtype)
        return type(X)((values, columns, ends), shape=(X.shape[0], width)), bool(np.isfinite(values).all())
    from sklogreg._rows.compiled import monomials

    values, columns = np.empty(size, X.dtype), np.empty_like(ends, shape=size)
    settings = recipe.interaction_only, skipped, recipe.bias

    def count_faults(rows: Span) -> int:
        scratch = np.empty(len(tally), np.intp), np.ones(fullest, X.dtype), np.zeros(fullest, np.intp)
        return not monomials.expand_sparse(csr_form(X), columns, values, ends, offsets, rows, *settings, *scratch)

    faults = parallel_sum(count_faults, spans(X.shape[0], 2 * _WRITE_COST * size, fullest))
    return type(X)((values, columns, ends), shape=(X.shape[0], width)), not faults
