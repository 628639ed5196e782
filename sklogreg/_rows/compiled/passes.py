"""The pass over a span of rows. It works tile by tile, so that X comes from memory only once.

Every task is some of the same three stages: the scores X·W, a function of each row's scores, and the sums Xᵀ·Z. One
kernel serves them all, so that the products are compiled only once.
"""

from sklogreg._rows.compiled.jit import kernel
from sklogreg._rows.compiled.lanes import keep_small, lesser, load, load_up_to, peek, poke, store, total, zeros
from sklogreg._rows.compiled.layout import Stored
from sklogreg._rows.compiled.loss import curvature_product, exponentiate, losses, probabilities, residuals
from sklogreg._rows.compiled.tiles import add_product, add_rows, copy_tile
from sklogreg._types import Floats, Integers, Span

#: The tasks. `MOMENTS` reads each row's factors from ``values``, and `HESSIAN_PRODUCT` reads its probabilities.
#: `SURVEY` takes the weights for factors, and writes each row's leverage to ``values`` unless that is empty. The four
#: tasks after `LOSS` write their results there.
SURVEY, MOMENTS, HESSIAN_PRODUCT, LOSS, PROBABILITIES, LOG_PROBABILITIES, SCORES, SQUARED_SCORES = range(8)


@kernel("W", "values", "sums", "squares", "Z", "E", "terms", "T")
def sweep(
    X: Stored, W: Floats, shift: Floats, rows: Span, y: Integers, weight: Floats, task: int, width: int, values: Floats,
    sums: Floats, squares: Floats, Z: Floats, E: Floats, terms: Floats, T: Floats,
) -> float:  # fmt: skip
    """Do a task, and add Xᵀ·Z to ``sums`` and (X²)ᵀ·Z to ``squares`` unless those are empty.

    ``y``, ``weight`` and ``values`` start at the first of the rows. The result of `LOSS` is the weighted sum of the
    losses. That of the tasks after it is zero if every score was finite, as none is after a NaN or inf in X.
    """
    keep_small()
    result, lanes = 0.0, 1 if W.ndim == 1 else W.shape[1]
    for start in range(0, rows[1] - rows[0], len(Z)):
        count = lesser(len(Z), rows[1] - rows[0] - start)
        tile = rows[0] + start, rows[0] + start + count
        copy_tile(X, Z, shift, task == SQUARED_SCORES, tile, T)

        if task <= MOMENTS:
            for p in range(0, count * lanes, 4):
                store(Z, p, zeros(4) + 1.0)
            if task == MOMENTS or weight.size:
                for t in range(count):
                    for k in range(1 if W.ndim == 1 else width):
                        place = (start + t) * width + k
                        poke(Z, t * lanes + k, peek(values, place) if task == MOMENTS else peek(weight, place))
        else:
            if W.ndim == 1:
                for t in range(0, count, 4):
                    store(Z, t, zeros(4) + peek(W, len(W) - 1))
            else:
                for t in range(count):
                    for k in range(0, lanes, 4):
                        store(Z, (t, k), load(W, (len(W) - 1, k), zeros(4)))
            add_product(X, W, Z, shift, task == SQUARED_SCORES, False, tile, T)

        if task > LOSS:
            poison = zeros(4)
            for p in range(0, count * lanes, 4):
                poison = poison + load_up_to(Z, p, count * lanes - p) * 0.0
            result += total(poison)
        if task == HESSIAN_PRODUCT:
            curvature_product(Z, count, values, weight, start)
        elif task >= SCORES:
            for t in range(count):
                for k in range(1 if W.ndim == 1 else width):
                    poke(values, (start + t) * (1 if W.ndim == 1 else width) + k, peek(Z, t * lanes + k))
        elif task >= LOSS:
            exponentiate(Z, count, width, E)
            if task == LOSS:
                residuals(Z, count, y, weight, start, E, terms)
                result += losses(terms, count, weight.size > 0)
            else:
                probabilities(Z, count, task == LOG_PROBABILITIES, E, values, start)

        if sums.size:
            add_product(X, Z, sums, shift, False, True, tile, T)
            add_rows(Z, count, sums)
        if squares.size:
            copy_tile(X, Z, shift, True, tile, T)
            add_product(X, Z, squares, shift, True, True, tile, T)
            add_rows(Z, count, squares)
        if task == SURVEY and values.size:
            # The leverage is taken against the mean squares so far, whose inverses go to W.
            for j in range(0, (len(W) - 1) * lanes, lanes):
                poke(W, j, peek(squares, (len(W) - 1) * lanes) / peek(squares, j) if peek(squares, j) > 1e-290 else 0.0)
            for p in range(0, count * lanes, 4):
                store(Z, p, zeros(4) + 1.0)
            add_product(X, W, Z, shift, True, False, tile, T)
            for t in range(count):
                poke(values, start + t, peek(Z, t * lanes))
    return result
