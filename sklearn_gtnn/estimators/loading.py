"""Opening a model file."""

import os

import numpy as np

from sklearn_gtnn.estimators import regressors
from sklearn_gtnn.estimators.base import BaseRegressor
from sklearn_gtnn.model.archive import read_archive

_CLASSES = {cls.__name__: cls for cls in regressors.ESTIMATORS}


def load(path: str | os.PathLike) -> BaseRegressor:
    """Read a model that `save` wrote. No code in the file is run.

    Parameters
    ----------
    path : str or path
        The model file.

    Returns
    -------
    estimator
        Fitted, and of the class that was saved.

    Raises
    ------
    ValueError
        If the file is cut off, damaged, of another kind, or from a newer release.
    """
    with open(path, "rb") as file:
        try:
            return _restore(read_archive(file))
        # A damaged file can fail in zipfile, NumPy, json or torch, each with errors of its own.
        except Exception as error:
            raise ValueError(
                f"{os.fspath(path)!r} is not a readable sklearn_gtnn model file: {error}"
            ) from error


def _restore(header: dict) -> BaseRegressor:
    estimator = _CLASSES[header["class"]](**header["parameters"])
    state = {
        "format_version": header["format_version"],
        "fitted": header["fitted"],
        "n_features_in_": len(header["fitted"]["kinds"]),
    }
    if header["feature_names"] is not None:
        state["feature_names_in_"] = np.array(header["feature_names"], dtype=object)
    estimator.__setstate__(state)
    return estimator
