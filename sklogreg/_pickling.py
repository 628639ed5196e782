"""Pickles that outlast the package's layout. They name each class by its public name, and carry a format's number."""

from typing import Any, SupportsIndex

#: Raise this whenever a fitted estimator's attributes change their meaning, and migrate the old ones on loading.
FORMAT = 4


def check_format(found: int, newest: int, what: str) -> None:
    """Refuse state that a later release wrote, since it may mean something else here."""
    if found > newest:
        raise ValueError(
            f"This {what} was saved in format {found}, and this release reads formats up to {newest}. Upgrade sklogreg."
        )


class PublicPickle:
    """Pickles an instance as a call of ``sklogreg._unpickle``. A user's subclass is pickled by its own name."""

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple[Any, ...]:
        import sklogreg

        name = type(self).__name__
        if getattr(sklogreg, name, None) is not type(self):
            return super().__reduce_ex__(protocol)
        return sklogreg._unpickle, (name,), self.__getstate__()


class VersionedPickle(PublicPickle):
    """For estimators, whose state is a dictionary."""

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_format": FORMAT}  # type: ignore[dict-item]

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        found = state.pop("_format", 1)
        check_format(found, FORMAT, type(self).__name__)
        super().__setstate__(self._migrated(state, found))  # type: ignore[misc]

    def _migrated(self, state: dict[str, Any], found: int) -> dict[str, Any]:
        """The state that was saved in an earlier format, as today's."""
        return state
