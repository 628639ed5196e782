"""Finding our classifier inside a pipeline or a search, and the steps that come before it."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.utils.validation import check_is_fitted

from sklogreg._estimators.linear import LinearClassifier
from sklogreg._types import Array, Data


def resamples(step: Any) -> bool:
    """Whether this is a step such as imbalanced-learn's, which changes the rows in a fit and is skipped otherwise."""
    return hasattr(step, "fit_resample")


class Parts(NamedTuple):
    """A model taken apart."""

    transformers: list[Any]
    classifier: Any

    def features(self, X: Data) -> Data:
        """X as the classifier sees it when it predicts."""
        for transformer in self.transformers:
            X = X if resamples(transformer) else transformer.transform(X)
        return X

    def refitted_features(self, X: Data, y: Data) -> tuple[Data, Data]:
        """X and y as a new fit of the same steps would hand them to the classifier."""
        for step in map(clone, self.transformers):
            X, y = step.fit_resample(X, y) if resamples(step) else (make_pipeline(step).fit_transform(X, y), y)
        return X, y

    def every_step(self) -> list[Any]:
        """The transformers, and the parameters nested in them, among which are the steps of any composite one."""
        composites = [step for step in self.transformers if hasattr(step, "get_params")]
        return self.transformers + [value for step in composites for value in step.get_params(deep=True).values()]

    def feature_names(self, X: Data) -> Array:
        """The names of the classifier's columns. After a step that names none, they are numbered."""
        if hasattr(self.classifier, "feature_names_in_"):
            return np.asarray(self.classifier.feature_names_in_)
        first = (self.transformers or [self.classifier])[0]
        names = getattr(first, "feature_names_in_", getattr(X, "columns", None))
        names = None if names is None else [str(name) for name in names]
        for transformer in self.transformers:
            try:
                names = names if resamples(transformer) else transformer.get_feature_names_out(names)
            except AttributeError, ValueError:  # A composite step has the method even if one of its parts does not.
                names = None
        count = self.classifier.coef_.shape[1]
        return np.array(
            [f"x{j}" for j in range(count)] if names is None or len(names) != count else names, dtype=object
        )

    @property
    def reg_lambda(self) -> float:
        """The classifier's λ, given or chosen."""
        return float(getattr(self.classifier, "reg_lambda_", None) or getattr(self.classifier, "reg_lambda", 0.0))


def take_apart(model: Any, *, fitted: bool = True, any_classifier: bool = False) -> Parts:
    """The transformers and the classifier of a model, a `Pipeline` or a fitted search, however nested."""
    if any(hasattr(model, name) for name in ("best_estimator_", "param_grid", "param_distributions")):
        check_is_fitted(model)
        if not hasattr(model, "best_estimator_"):
            raise ValueError("This search kept no model. Run it with refit=True.")
        return take_apart(model.best_estimator_, fitted=fitted, any_classifier=any_classifier)
    if hasattr(model, "steps"):
        inner = take_apart(model.steps[-1][1], fitted=fitted, any_classifier=any_classifier)
        outer = [step for _, step in model.steps[:-1] if step is not None and not isinstance(step, str)]
        return Parts(outer + inner.transformers, inner.classifier)
    if not any_classifier and not isinstance(model, LinearClassifier):
        raise TypeError(
            f"Expected a GDLogisticRegression, or a Pipeline or fitted search that ends in one. Got {model!r}."
        )
    if fitted and not hasattr(model, "coef_"):
        check_is_fitted(model)
    return Parts([], model)
