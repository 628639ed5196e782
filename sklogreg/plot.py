"""Pictures of data, boundaries and descents. They need matplotlib, which is loaded on first use.

Each function draws on ``ax``, or on a new figure, and returns the Axes. A model may be a classifier, a `Pipeline` or
a fitted search. Names are drawn as plain text, never as mathematics.
"""

# matplotlib is optional, so annotations that name it must stay unevaluated even under `inspect.signature`.
from __future__ import annotations

import contextlib
import itertools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy.sparse as sp

from sklogreg._estimators.linear import LinearClassifier
from sklogreg._estimators.progress import describe
from sklogreg._inputs.features import as_matrix
from sklogreg._inputs.labels import check_lengths, number_among, number_labels
from sklogreg._reports.pipelines import take_apart
from sklogreg._rows.checks import refuse_non_finite
from sklogreg._types import Array, Data, Floats, Integers

if TYPE_CHECKING:
    from matplotlib.axes import Axes

__all__ = [
    "plot_data",
    "plot_decision_boundary",
    "plot_decision_surface",
    "plot_loss_curve",
    "plot_regularization_path",
]

#: Okabe and Ito's colours, which stay distinct under the common kinds of colour blindness.
_COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#D55E00", "#56B4E9", "#000000")
# The lengths of these share no factor with the colours', so the combinations take long to repeat.
_MARKERS = ("o", "^", "s", "D", "v", "P", "X", "*", "<", ">")
_DASHES = ("-", "--", "-.", ":")
#: A longer legend would cover the picture.
_MOST_NAMED = 10
#: Past this many, more grey lines add only time.
_MOST_PATHS = 300
#: More full-sized markers than this hide one another.
_CROWD = 2000


def _axes(ax: Axes | None, **options: Any) -> Any:
    if ax is not None:
        return ax
    try:
        from matplotlib import pyplot
    except ImportError as error:
        raise ImportError(
            "sklogreg.plot needs matplotlib. Install it with: python -m pip install matplotlib"
        ) from error
    return pyplot.figure(layout="constrained").add_subplot(**options)


def _class_colours(n_classes: int) -> list[str]:
    """A colour of its own for each class."""
    from matplotlib import colormaps, colors

    if n_classes <= len(_COLOURS):
        return list(_COLOURS[:n_classes])
    return [colors.to_hex(colormaps["turbo"](k / (n_classes - 1))) for k in range(n_classes)]


def _line_style(index: int) -> dict[str, Any]:
    return {"color": _COLOURS[index % len(_COLOURS)], "linestyle": _DASHES[index % len(_DASHES)]}


def _legend(ax: Any, handles: Sequence[Any], **options: Any) -> None:
    legend = ax.legend(handles, [handle.get_label() for handle in handles], fontsize="small", **options)
    for text in (*legend.get_texts(), legend.get_title()):
        text.set_parse_math(False)


def _two_columns(X: Data) -> Floats:
    points = as_matrix(X)
    refuse_non_finite(points, owner="sklogreg.plot")
    if points.shape[1] != 2:
        raise ValueError(
            f"A plot needs exactly 2 columns, but X has {points.shape[1]}. Choose two, or reduce X with "
            "PCA(n_components=2), and fit on those. If X is MapFeature's output, put MapFeature in a Pipeline and "
            "pass the original columns."
        )
    return np.asarray(points.toarray() if sp.issparse(points) else points, dtype=np.float64)


def _name_axes(ax: Any, X: Data) -> None:
    first, second = getattr(X, "columns", ("x0", "x1"))
    ax.set_xlabel(str(first), parse_math=False)
    ax.set_ylabel(str(second), parse_math=False)


def _emptiest_corner(points: Floats) -> str:
    """Where a legend hides the fewest points. matplotlib's own search runs on every redraw, and is slow."""
    low, high = points.min(axis=0), points.max(axis=0)
    (left, lower), (right, upper) = (points < 0.75 * low + 0.25 * high).T, (points > 0.25 * low + 0.75 * high).T
    corners = {"upper right": upper & right, "upper left": upper & left, "lower right": lower & right}
    corners["lower left"] = lower & left
    return min(corners, key=lambda name: int(np.count_nonzero(corners[name])))


def _scatter(ax: Any, X: Data, points: Floats, y: Data, classes: Array, codes: Integers) -> None:
    check_lengths(len(points), len(codes))
    crowded, colours, handles = len(points) > _CROWD, _class_colours(len(classes)), []
    for k, (label, colour, marker) in enumerate(zip(classes, colours, itertools.cycle(_MARKERS))):
        look = {"markersize": 2 if crowded else 6, "markeredgecolor": "0.15", "markeredgewidth": 0 if crowded else 0.5}
        handles += ax.plot(*points[codes == k].T, linestyle="", color=colour, marker=marker, label=str(label), **look)
    _name_axes(ax, X)
    _legend(ax, handles, title=getattr(y, "name", None), loc=_emptiest_corner(points), markerscale=1 + 2 * crowded)


def _limits(points: Floats) -> Floats:
    """The lower and the upper limits of the two axes, with a margin around the data."""
    low, high = points.min(axis=0), points.max(axis=0)
    margin = np.where(high > low, 0.05 * (high - low), 0.5)
    return np.array([low - margin, high + margin])


def _scores(model: Any, X: Data, ticks: Sequence[Floats]) -> Floats:
    """The model's scores at every pair of ticks: one layer, or one for each class."""
    columns = [values.ravel() for values in np.meshgrid(*ticks)]
    grid = type(X)(dict(zip(X.columns, columns, strict=True))) if hasattr(X, "columns") else np.column_stack(columns)
    with np.errstate(all="ignore"):  # The classifier refuses any NaN that a step makes.
        return np.asarray(model.decision_function(grid)).reshape(len(ticks[1]), len(ticks[0]), -1)


def _nearest(ticks: Floats, values: Floats) -> Floats:
    distinct = np.unique(values)
    return np.asarray(distinct[np.searchsorted((distinct[1:] + distinct[:-1]) / 2, ticks)])


def _on_grid(model: Any, X: Data, points: Floats, size: int) -> tuple[Floats, Floats, Floats]:
    """A grid over the data's range, and the model's scores on it.

    A pipeline's steps may refuse the margin, as a logarithm does below zero, and the grid then goes without one. If
    they refuse values between the data's too, as an encoder of categories does, each tick takes the nearest.
    """
    wide, tight = (
        list(np.linspace(low, high, size).T)
        for low, high in (_limits(points), (points.min(axis=0), points.max(axis=0)))
    )
    for ticks in (wide, tight):
        first, second = np.meshgrid(*ticks)
        with contextlib.suppress(ValueError):
            return first, second, _scores(model, X, ticks)
    first, second = np.meshgrid(*wide)
    return first, second, _scores(model, X, list(map(_nearest, wide, points.T, strict=True)))


def _title(ax: Any, model: Any) -> None:
    parts = take_apart(model, any_classifier=True)
    if isinstance(parts.classifier, LinearClassifier):
        ax.set_title(f"λ = {parts.reg_lambda:.4g}")


def plot_data(X: Data, y: Data, *, ax: Axes | None = None) -> Axes:
    """Draw two columns as a scatter plot, with a colour and a marker for each class.

    Parameters
    ----------
    X : array-like of shape (n_samples, 2)
        The points. A frame's column names go on the axes.
    y : array-like of shape (n_samples,)
        Their labels, which go in the legend.
    ax : Axes, optional
        Where to draw.

    Returns
    -------
    Axes
        The plot.
    """
    points, numbered = _two_columns(X), number_labels(y)
    axes: Axes = _axes(ax)
    _scatter(axes, X, points, y, *numbered)
    return axes


def plot_decision_boundary(model: Any, X: Data, y: Data, *, shade: bool = False, ax: Axes | None = None) -> Axes:
    """Draw the data and the lines where the predicted class changes, in X's own units.

    Parameters
    ----------
    model : classifier, Pipeline or fitted search
        The fitted model. Its λ goes in the title.
    X : array-like of shape (n_samples, 2)
        The points, before any of the pipeline's steps.
    y : array-like of shape (n_samples,)
        Their labels.
    shade : bool, default=False
        Whether to tint each place with its predicted class's colour, more deeply the higher its probability.
    ax : Axes, optional
        Where to draw.

    Returns
    -------
    Axes
        The plot.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklogreg import GDLogisticRegression, plot
    >>> X, y = load_iris(return_X_y=True)
    >>> model = GDLogisticRegression().fit(X[:, 2:], y)
    >>> plot.plot_decision_boundary(model, X[:, 2:], y, shade=True).get_title()
    'λ = 1'
    """
    points = _two_columns(X)
    classes = np.asarray(take_apart(model, any_classifier=True).classifier.classes_)
    codes, (first, second, scores) = number_among(y, classes), _on_grid(model, X, points, 200)
    axes: Axes = _axes(ax)
    scores = np.dstack([np.zeros_like(first), scores]) if len(classes) == 2 else scores
    layers = np.ascontiguousarray(np.moveaxis(scores, 2, 0))
    winner, top = scores.argmax(axis=2), layers.max(axis=0)
    extent = first[0, 0], first[0, -1], second[0, 0], second[-1, 0]
    if shade:
        from matplotlib.colors import to_rgba_array

        image, chance = to_rgba_array(_class_colours(len(classes)))[winner], 1 / len(classes)
        image[..., 3] = 0.3 * (1 / np.exp(layers - top).sum(axis=0) - chance).clip(0) / (1 - chance)
        axes.imshow(image, extent=extent, origin="lower", aspect="auto", interpolation="bilinear")
    # A class's region ends where its lead over the best of the others is zero. The first class's is implied.
    for k in np.flatnonzero(np.bincount(winner.ravel()))[1:]:
        lead = layers[k] - np.delete(layers, k, axis=0).max(axis=0)
        axes.contour(first, second, lead, levels=[0.0], colors="black", linewidths=1.5)
    axes.set(xlim=_limits(points)[:, 0], ylim=_limits(points)[:, 1])
    _scatter(axes, X, points, y, classes, codes)
    _title(axes, model)
    return axes


def plot_decision_surface(model: Any, X: Data, *, ax: Axes | None = None) -> Axes:
    """Draw the score as a surface over two columns, with the boundary where it is zero.

    With three or more classes, each has a surface in its own colour.

    Parameters
    ----------
    model : classifier, Pipeline or fitted search
        The fitted model.
    X : array-like of shape (n_samples, 2)
        The points whose range to cover, before any of the pipeline's steps.
    ax : Axes, optional
        Where to draw. It must have been made with ``projection="3d"``.

    Returns
    -------
    Axes
        The plot.
    """
    if ax is not None and ax.name != "3d":
        raise ValueError('A surface needs 3-D axes. Make them with fig.add_subplot(projection="3d").')
    classes = take_apart(model, any_classifier=True).classifier.classes_
    first, second, scores = _on_grid(model, X, _two_columns(X), 50)
    axes = _axes(ax, projection="3d")
    axes.computed_zorder = False
    if len(classes) == 2:
        axes.plot_surface(first, second, scores[..., 0], cmap="cividis", alpha=0.9, linewidth=0)
        if scores.min() < 0 < scores.max():
            axes.contour(first, second, scores[..., 0], levels=[0.0], colors="black", linewidths=2, zorder=3)
    else:
        handles = []
        for k, (label, colour) in enumerate(zip(classes, _class_colours(len(classes)), strict=True)):
            style = _line_style(k) | {"color": colour, "label": str(label)}
            handles.append(axes.plot_wireframe(first, second, scores[..., k], rcount=10, ccount=10, **style))
        _legend(axes, handles, loc="upper left")
    _name_axes(axes, X)
    axes.set_zlabel("score")
    axes.set_box_aspect(None, zoom=0.88)
    _title(axes, model)
    return axes  # type: ignore[no-any-return]


def _outline(values: Floats, n_bins: int = 2000) -> Integers:
    """The places that draw the same picture as all of them: the start, and each narrow bin's extremes."""
    width = len(values) // n_bins
    if width < 4:
        return np.arange(len(values))
    bins = values[: len(values) // width * width].reshape(-1, width)
    extremes = [pick(bins, axis=1) + np.arange(0, bins.size, width) for pick in (np.argmin, np.argmax)]
    return np.unique(np.concatenate([np.arange(n_bins // 4), *extremes, np.arange(bins.size - 1, len(values))]))


def plot_loss_curve(*models: Any, labels: Sequence[str] | None = None, ax: Axes | None = None) -> Axes:
    """Draw J against the iteration, for one run or several.

    Parameters
    ----------
    *models : GDLogisticRegression, Pipeline or fitted search
        The fitted models.
    labels : sequence of str, optional
        One for each. The default gives the kind of descent, α, λ and the stop rule.
    ax : Axes, optional
        Where to draw.

    Returns
    -------
    Axes
        The plot.
    """
    if not models or (labels is not None and len(labels) != len(models)):
        raise ValueError("plot_loss_curve needs at least one model, and one label for each if labels are given.")
    runs = [take_apart(model).classifier for model in models]
    axes: Axes = _axes(ax)
    handles, units = [], {getattr(run, "iter_unit", "epoch") for run in runs}
    for k, run in enumerate(runs):
        shown = _outline(run.loss_curve_)
        label = describe(run, with_unit=len(units) > 1) if labels is None else str(labels[k])
        handles += axes.plot(shown, run.loss_curve_[shown], label=label, **_line_style(k))
    axes.set(xlabel=f"{units.pop()}s" if len(units) == 1 else "iterations", ylabel="cost J")
    if axes.get_xscale() == "linear":
        axes.locator_params(axis="x", integer=True)
    _legend(axes, handles, loc="upper right")
    return axes


def plot_regularization_path(cv_model: Any, *, ax: Axes | None = None) -> Axes:
    """Draw each coefficient against λ, as its mean over the folds, and mark the λ chosen.

    Parameters
    ----------
    cv_model : GDLogisticRegressionCV, Pipeline or fitted search
        The fitted model. The ten largest coefficients at the chosen λ are named.
    ax : Axes, optional
        Where to draw.

    Returns
    -------
    Axes
        The plot.
    """
    parts = take_apart(cv_model)
    model = parts.classifier
    if not hasattr(model, "coefs_paths_"):
        raise TypeError(f"A path needs a GDLogisticRegressionCV. Got {model!r}.")
    lambdas, names = model.reg_lambdas_, parts.feature_names(None)
    paths = model.coefs_paths_.mean(axis=0).reshape(len(lambdas), -1)
    ranking = np.lexsort([-np.abs(paths).max(axis=0), -np.abs(paths[lambdas == model.reg_lambda_][0])])
    axes: Axes = _axes(ax)
    if len(others := ranking[_MOST_NAMED:_MOST_PATHS]):
        # One line with gaps in it is drawn much sooner than many.
        broken = np.vstack([paths[:, others], np.full(len(others), np.nan)]).ravel(order="F")
        axes.plot(np.tile(np.append(lambdas, np.nan), len(others)), broken, color="0.8", linewidth=0.7)
    handles = []
    for rank, place in enumerate(ranking[:_MOST_NAMED]):
        k, column = divmod(place, len(names))
        label = str(names[column]) if len(model.classes_) == 2 else f"{model.classes_[k]}: {names[column]}"
        handles += axes.plot(lambdas, paths[:, place], label=label, **_line_style(rank))
    handles.append(
        axes.axvline(model.reg_lambda_, color="0.4", linewidth=1, label=f"chosen λ = {model.reg_lambda_:.3g}")
    )
    if lambdas.all():
        axes.set_xscale("log")
    else:
        axes.set_xscale("symlog", linthresh=lambdas[lambdas > 0].min(initial=1.0))
    axes.set(xlabel="λ", ylabel="coefficient")
    # A strong penalty gathers the paths at zero, which leaves room on the right.
    _legend(axes, handles, loc="upper right" if paths.max() > -paths.min() else "lower right")
    return axes
