"""A search's scorers, and which of them decides."""

import warnings
from inspect import signature
from typing import Any

from sklearn.metrics import check_scoring

from sklearn_gtnn.metrics import is_size


def named_scorers(estimator: Any, scoring: Any) -> dict[str, Any]:
    """A single scorer is named "score"."""
    if isinstance(scoring, set):
        raise ValueError(f"The first scorer decides, so give a list, not the set {scoring}.")
    scorers = {"score": check_scoring(estimator, scoring)}  # which checks several too
    if isinstance(scoring, list | tuple | dict):
        asked = scoring if isinstance(scoring, dict) else {name: name for name in scoring}
        scorers = {name: check_scoring(estimator, one) for name, one in asked.items()}
    deciding_metric(scorers)
    return scorers


def deciding_metric(scorers: dict[str, Any]) -> str:
    for name, scorer in scorers.items():
        if not is_size(name, scorer):
            return name
    raise ValueError("scoring holds only the size. Add a measure of error to it.")


def weights_by_scorer(scorers: dict[str, Any], sample_weight: Any) -> dict[str, dict]:
    """The arguments of each scorer, without metadata routing."""
    params: dict[str, dict] = {name: {} for name in scorers}
    if sample_weight is None:
        return params
    for name, scorer in scorers.items():
        if _takes_weights(scorer):
            params[name]["sample_weight"] = sample_weight
        else:
            message = f"The scorer {scorer!r} takes no sample_weight, so its scores are unweighted."
            warnings.warn(message, UserWarning, stacklevel=2)
    return params


def _takes_weights(scorer: Any) -> bool:
    # Any scorer of scikit-learn has the argument, but only it knows whether its metric does.
    if hasattr(scorer, "_accept_sample_weight"):
        return scorer._accept_sample_weight()
    arguments = signature(scorer).parameters.values()
    return any(one.name == "sample_weight" or one.kind is one.VAR_KEYWORD for one in arguments)


def scores_of(
    model: Any, X: Any, y: Any, scorers: dict[str, Any], params: dict[str, dict]
) -> dict[str, float]:
    """By metric. One function may return a dict of several."""
    scores: dict[str, float] = {}
    for name, scorer in scorers.items():
        score = scorer(model, X, y, **params[name])
        scores |= score if isinstance(score, dict) else {name: score}
    return scores
