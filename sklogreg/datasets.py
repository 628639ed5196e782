"""The two data sets of exercise 2 in Andrew Ng's Machine Learning course.

Each is downloaded once, to ``data_home``, or else ``$SKLOGREG_DATA``, or else scikit-learn's data home.
"""

import os
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import Bunch

__all__ = ["fetch_exam_scores", "fetch_microchips"]

_URL = "https://raw.githubusercontent.com/peedeep/Coursera/ef47c78dc75953179a847caa7f86e63d8fded5e0/ex2/"


class _Source(NamedTuple):
    file: str
    sha256: str
    features: tuple[str, str]
    target: str
    classes: tuple[str, str]
    description: str


_EXAM_SCORES = _Source(
    "ex2data1.txt",
    "ed7298995232c17a7f1bc50c9807cb7216337563e4a7c00bfcaa8f5d6bd32f02",
    ("Exam 1", "Exam 2"),
    "admitted",
    ("not admitted", "admitted"),
    "Two exam marks for each of 100 applicants, and whether they were admitted.",
)
_MICROCHIPS = _Source(
    "ex2data2.txt",
    "5d1fb3eca1b6328375375f5da8980f3458f1c727da4c1ca6e9163fc23b6ddcbc",
    ("Test 1", "Test 2"),
    "passed",
    ("failed", "passed"),
    "Two test results for each of 118 microchips, and whether they passed.",
)


def _fetch(source: _Source, data_home: str | os.PathLike[str] | None, return_X_y: bool, as_frame: bool) -> Any:
    from sklearn.datasets import fetch_file, get_data_home

    folder = Path(data_home or os.environ.get("SKLOGREG_DATA") or get_data_home()).expanduser()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        path = fetch_file(_URL + source.file, folder, source.file, source.sha256, n_retries=0)
    except OSError as error:
        raise OSError(
            f"Could not fetch {source.file}: {error}. "
            f"Download {_URL + source.file} elsewhere and save it, unchanged, as {folder / source.file}."
        ) from error
    table = np.loadtxt(path, delimiter=",")
    X: Any = table[:, :2].copy()
    y: Any = table[:, 2].astype(np.int64)
    frame = None
    if as_frame:
        import pandas as pd

        X, y = pd.DataFrame(X, columns=list(source.features)), pd.Series(y, name=source.target)
        frame = X.join(y)
    if return_X_y:
        return X, y
    return Bunch(
        data=X,
        target=y,
        frame=frame,
        feature_names=list(source.features),
        target_names=np.array(source.classes),
        DESCR=f"{source.description} From exercise 2 of Andrew Ng's Machine Learning course.",
    )


def fetch_exam_scores(
    *, data_home: str | os.PathLike[str] | None = None, return_X_y: bool = False, as_frame: bool = False
) -> Any:
    """Load the exam marks of 100 applicants, and whether each was admitted.

    Parameters
    ----------
    data_home : str or path, optional
        The folder that holds the file, or is to.
    return_X_y : bool, default=False
        Whether to return just ``(data, target)``.
    as_frame : bool, default=False
        Whether those are a pandas DataFrame and Series.

    Returns
    -------
    Bunch or tuple
        ``data``, ``target``, ``frame``, ``feature_names``, ``target_names`` and ``DESCR``.
    """
    return _fetch(_EXAM_SCORES, data_home, return_X_y, as_frame)


def fetch_microchips(
    *, data_home: str | os.PathLike[str] | None = None, return_X_y: bool = False, as_frame: bool = False
) -> Any:
    """Load two test results for 118 microchips, and whether each passed.

    The parameters and the result are those of `fetch_exam_scores`.
    """
    return _fetch(_MICROCHIPS, data_home, return_X_y, as_frame)
