"""Warnings that do not flood a search: among its folds, each cause is shown once in a process."""

import functools
import warnings
from uuid import UUID

from sklogreg._compat import enclosing_search


@functools.lru_cache(maxsize=64)
def _causes_shown(search: UUID) -> set[str]:
    return set()


def warn(estimator: object, cause: str, text: str, category: type[Warning], stacklevel: int) -> None:
    """Like `warnings.warn`, unless the estimator is in a fold of a search that has shown this cause already."""
    search = enclosing_search(estimator)
    if search is None:
        warnings.warn(text, category, stacklevel=stacklevel + 1)
    elif cause not in _causes_shown(search):
        warnings.warn(f"{text} Later folds with this cause will not warn.", category, stacklevel=stacklevel + 1)
        # Under an "error" filter this line is never reached, so every fit with this cause fails.
        _causes_shown(search).add(cause)
