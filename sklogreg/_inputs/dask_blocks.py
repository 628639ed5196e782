"""Dask arrays and frames as blocks of rows, each paired with its labels and checked whenever it is read."""

import functools
import threading
import zlib
from collections import Counter
from typing import Any, NamedTuple

import dask
import dask.array as da
import numpy as np
from dask.utils import get_default_shuffle_method, key_split

from sklogreg._inputs.features import as_matrix, is_dask
from sklogreg._inputs.labels import check_lengths, number_labels
from sklogreg._types import Array, Data, Integers, Matrix

#: Dask's settings are global, so two threads that changed them at once could leave them changed.
_changing_settings = threading.Lock()
#: What the keys of a frame's shuffle contain, for each of Dask's methods.
_SHUFFLES = ("diskshuffle", "taskshuffle", "simpleshuffle", "p2pshuffle", "hashjoinp2p")


def _without_disk_shuffles(frame: Data) -> Data:
    """The frame with "tasks" for each shuffle whose method is already "disk", as `sort_values` leaves it."""
    for node in frame.expr.walk():
        for name in {"method", "shuffle_method"}.intersection(node._parameters):
            if isinstance(method := node.operand(name), str) and method == "disk":
                changed = frame.expr.substitute(node, node.substitute_parameters({name: "tasks"}))
                return _without_disk_shuffles(type(frame)(changed))
    return frame


def _planned(frame: Data, convert: str) -> Any:
    """Call ``to_delayed`` or ``to_dask_array`` so that all the columns of a frame give their rows in one order.

    The disk shuffle, Dask's default without a cluster, orders rows anew each time. And its tuning joins partitions
    according to the columns that are read, which would send the rows of X and of y through different shuffles.
    """
    with _changing_settings:
        method = get_default_shuffle_method().replace("disk", "tasks")
        with dask.config.set({"dataframe.shuffle.method": method, "optimization.tune.active": False}):
            return getattr(_without_disk_shuffles(frame), convert)()


def whole_rows(X: Data) -> Any:
    """X as a Dask array whose blocks span all the columns."""
    if isinstance(X, da.Array):
        return X if X.ndim == 1 or X.numblocks[1] == 1 else X.rechunk({1: -1})
    precision = np.float32 if all(dtype == np.float32 for dtype in X.dtypes) else np.float64
    return _planned(X.astype(precision), "to_dask_array")


def block_matrix(block: Any, n_features: int, *, for_fitting: bool = False) -> Matrix:
    """One computed block as a `Matrix`."""
    # SciPy's formats are left to `as_matrix`, which checks them first. This is for the package `sparse`.
    X = as_matrix(block.tocsr() if hasattr(block, "to_scipy_sparse") else block, for_fitting=for_fitting)
    if X.shape[1] != n_features:
        raise ValueError(f"A block of X has {X.shape[1]} columns, but Dask was told of {n_features}.")
    return X


class _Blocks(NamedTuple):
    """An argument's delayed blocks, and what Dask says of them before any is computed."""

    delayed: list[Any]
    #: NaN stands for a length that is not known.
    lengths: list[float]
    #: How many tasks each kind of frame shuffle has on the way to them.
    shuffles: Counter[str]
    #: Whether they are stored, as a persisted array's are, and so cannot change.
    stored: bool


def _blocks(data: Data) -> _Blocks:
    if not is_dask(data):
        data = da.from_array(np.asarray(data), chunks=2**20, name=False)
    if isinstance(data, da.Array):
        data = whole_rows(data)
        blocks, lengths, graph = list(np.ravel(data.to_delayed())), list(data.chunks[0]), data.dask
    else:
        blocks = _planned(data, "to_delayed")
        lengths, graph = [np.nan] * len(blocks), blocks[0].dask
    shuffles = Counter(kind for name in map(key_split, graph) for kind in _SHUFFLES if kind in name)
    return _Blocks(blocks, lengths, shuffles, not any(map(dask.istask, graph.values())))


def _check_pairing(arguments: list[Data], blocks: list[_Blocks]) -> None:
    """Refuse arguments whose rows a shuffle may have put in different orders. No later check could tell."""
    if not any(each.shuffles for each in blocks):
        return
    alike = all(each.shuffles and "diskshuffle" not in each.shuffles for each in blocks)
    if any(isinstance(argument, da.Array) for argument in arguments):
        # An array made from a frame has a plan of its own, which may have joined partitions before the shuffle.
        alike &= all(each.shuffles == blocks[0].shuffles for each in blocks)
    if not alike:
        raise ValueError(
            "These rows come out of a merge, sort or shuffle, which need not order X, y and sample_weight alike. Pass "
            "them all as columns of that Dask frame, or call persist() on the frame before taking them from it."
        )


def _checksum(X: Matrix) -> int:
    """A number that changes with any value of X, or with the order of its rows. Integers make it exact."""
    kind = np.dtype(f"u{X.dtype.itemsize}")
    factors = np.random.default_rng(0).integers(np.iinfo(kind).max, size=X.shape[1], dtype=kind) | 1
    if isinstance(X, np.ndarray):
        return zlib.crc32(np.einsum("ij,j->i", X.view(kind), factors).data)
    return zlib.crc32((type(X)((X.data.view(kind), X.indices, X.indptr), shape=X.shape) @ factors).data)


def _length(block: Any, declared: float, name: str) -> int:
    length = int(block.shape[0])
    if length != declared and not np.isnan(declared):
        raise ValueError(f"A block of {name} has {length} rows, but Dask was told of {declared}.")
    return length


def _first_read(block: Any, declared: float, n_features: int, summed: bool) -> tuple[int, int | None]:
    length = _length(block, declared, "X")
    return length, _checksum(block_matrix(block, n_features, for_fitting=True)) if length and summed else None


def _later_read(block: Any, length: int, checksum: int | None, n_features: int) -> Matrix:
    if block.shape[0] == length:
        X = block_matrix(block, n_features, for_fitting=True)
        if checksum is None or checksum == _checksum(X):
            return X
    raise ValueError(
        "A block of X changed between two passes, so its rows cannot be matched with their labels. Call persist() on "
        "the frame or array that X and y are both taken from, or seed whatever is random in it."
    )


def _own_copy(block: Any) -> Any:
    """A column that is a view of X's block would keep all of that in memory."""
    return block.copy()


def _join(*pieces: tuple[Any, int, int]) -> Array:
    return np.concatenate([np.asarray(block)[start:stop] for block, start, stop in pieces])


def _recut(column: _Blocks, name: str, ends: Integers) -> tuple[list[Any], list[Any]]:
    """Compute a column once. Return its blocks cut anew to end at ``ends``, and the persisted ones behind them."""
    blocks = list(dask.persist(*map(dask.delayed(_own_copy), column.delayed)))
    lengths = dask.compute(*(dask.delayed(_length)(*pair, name) for pair in zip(blocks, column.lengths, strict=True)))
    edges = np.cumsum([0, *lengths]).tolist()
    check_lengths(int(ends[-1]), edges[-1])
    result = []
    for start, stop in zip([0, *ends[:-1].tolist()], ends.tolist(), strict=True):
        touched = range(np.searchsorted(edges, start, "right") - 1, np.searchsorted(edges, stop))
        pieces = [(blocks[k], max(start - edges[k], 0), stop - edges[k]) for k in touched if lengths[k]]
        result.append(dask.delayed(_join)(*pieces))
    return result, blocks


class Aligned(NamedTuple):
    """The delayed blocks of X that have rows, each a `Matrix`, with the labels and the weights (or None) of each."""

    matrices: list[Any]
    labels: list[Any]
    weights: list[Any]
    n_rows: int
    #: A cluster drops persisted blocks once nothing refers to them, and a delayed call on one does not count.
    persisted: tuple[Any, ...]


def align(X: Data, y: Data, sample_weight: Data) -> Aligned:
    """Read X once to measure its blocks. Each later read raises `ValueError` if its block has changed since."""
    if not is_dask(y) and np.ndim(y) == 0:
        number_labels(y)  # This raises the usual error.
    weighted = is_dask(sample_weight) or np.ndim(sample_weight) > 0
    columns = {"y": y, "sample_weight": sample_weight} if weighted else {"y": y}
    n_features, rows, *others = int(X.shape[1]), *map(_blocks, [whole_rows(X), *columns.values()])
    _check_pairing([X, *columns.values()], [rows, *others])
    # A checksum costs almost as much as a pass, so stored blocks go without.
    first_read = dask.delayed(functools.partial(_first_read, n_features=n_features, summed=not rows.stored))
    found = dask.compute(*map(first_read, rows.delayed, rows.lengths, strict=True))
    matrices = [
        dask.delayed(_later_read)(block, length, checksum, n_features)
        for block, (length, checksum) in zip(rows.delayed, found, strict=True)
        if length
    ]
    if not matrices:
        raise ValueError("Found Dask input with 0 sample(s), while a minimum of 1 is required.")
    ends = np.cumsum([length for length, _ in found if length])
    recut, persisted = zip(*(_recut(*column, ends) for column in zip(others, columns, strict=True)), strict=True)
    weights = recut[1] if weighted else [sample_weight] * len(matrices)
    return Aligned(matrices, recut[0], weights, int(ends[-1]), persisted)
