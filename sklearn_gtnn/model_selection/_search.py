"""The smallest model that will do, by cross-validation."""

import math
import warnings
from collections.abc import Callable, Sequence
from copy import deepcopy
from functools import partial
from itertools import product
from numbers import Integral, Real
from time import perf_counter
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, MetaEstimatorMixin, RegressorMixin, clone
from sklearn.model_selection import GroupKFold, ParameterGrid, check_cv
from sklearn.utils import Tags, get_tags, indexable
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing
from sklearn.utils.metaestimators import available_if
from sklearn.utils.parallel import Parallel, delayed
from sklearn.utils.validation import check_is_fitted
from tqdm.auto import tqdm

from sklearn_gtnn.estimators.path import check_budgets
from sklearn_gtnn.model_selection._folds import Metadata, Trial, score_path
from sklearn_gtnn.model_selection._path import budget_path, checked_budgets
from sklearn_gtnn.model_selection._results import first_sound_refit, smallest_sufficient, tabulate
from sklearn_gtnn.model_selection._scoring import (
    deciding_metric,
    named_scorers,
    scores_of,
    weights_by_scorer,
)
from sklearn_gtnn.model_selection._wrappers import fit_inside, is_routing, prefixes


class BudgetSearchCV(MetaEstimatorMixin, RegressorMixin, BaseEstimator):
    """Find the smallest model that scores well enough, by cross-validation over budgets.

    One `budget_path` is fitted for each fold and grid point, as `LassoCV` fits one path for each
    fold. A candidate is a grid point with a budget. Of those whose mean score is high enough, the
    one with the fewest parameters is refitted on all rows. A tie goes to the smaller budget, and
    then to the higher score. If the refit scores worse on its own rows than any fold did, and too
    low, the next larger budget is taken, with a warning.

    Parameters
    ----------
    estimator : regressor of this package, Pipeline or TransformedTargetRegressor
        A wrapper must end in such a regressor.
    budgets : sequence of int
        Values of `max_params`, in any order. They replace the estimator's own.
    param_grid : dict or list of dict, default=None
        Other parameters to search, as for `GridSearchCV`. It can't hold `max_params`.
    scoring : str, callable, list, tuple or dict, default=None
        As for `GridSearchCV`; by default the estimator's `score`. Of several, the first that
        isn't the size decides.
    cv : int, splitter or iterable, default=None
        As for `GridSearchCV`; by default 5 folds. Given `groups`, a number of folds means
        `GroupKFold`.
    min_score : float, default=None
        The mean score that is high enough, so a negative number for a negated error. If no
        candidate reaches it, the best is kept, with a warning. By default it is the best mean
        score less its standard error over the folds.
    n_jobs : int, default=None
        Paths to fit at once, through joblib. -1 uses all processors.
    verbose : int, default=0
        1 shows a progress bar.

    Attributes
    ----------
    cv_results_ : dict of arrays
        As in `GridSearchCV`, with a row for each candidate, and the metric "n_params":
        `mean_test_n_params` is the mean of the true sizes. A path's time is divided equally among
        its budgets.
    best_estimator_ : estimator
        The chosen candidate, from a path over its budget and the larger ones on all rows.
    best_params_ : dict
        Its grid point and its `max_params`, which has a prefix in a wrapper.
    best_score_ : float
        Its mean score, which need not be the highest.
    best_index_ : int
        Its row in `cv_results_`.
    scorer_ : callable or dict
        The scorer, or several by name.
    multimetric_ : bool
        Whether `scoring` gave several metrics.
    n_splits_ : int
        The number of folds.
    refit_time_ : float
        The seconds that the last path took.
    n_features_in_ : int
        That of `best_estimator_`.
    feature_names_in_ : ndarray of str
        Those of `best_estimator_`, if it has them.

    See Also
    --------
    sklearn_gtnn.plotting.BudgetDisplay : Draws the scores against the sizes.

    Examples
    --------
    >>> from sklearn.datasets import make_friedman1
    >>> from sklearn_gtnn import QTNNRegressor
    >>> X, y = make_friedman1(200, n_features=5, noise=0.5, random_state=0)
    >>> model = QTNNRegressor(preset="table", effort=0.1, random_state=0)
    >>> search = BudgetSearchCV(model, [50, 200], cv=2).fit(X, y)
    >>> search.cv_results_["params"]
    [{'max_params': 50}, {'max_params': 200}]
    >>> search.best_estimator_.n_params_ <= search.best_params_["max_params"]
    True
    """

    def __init__(
        self,
        estimator: Any,
        budgets: Sequence[int] | np.ndarray,
        param_grid: dict[str, Any] | Sequence[dict[str, Any]] | None = None,
        *,
        scoring: Any = None,
        cv: Any = None,
        min_score: float | None = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.estimator = estimator
        self.budgets = budgets
        self.param_grid = param_grid
        self.scoring = scoring
        self.cv = cv
        self.min_score = min_score
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(self, X: ArrayLike, y: ArrayLike, **params: Any) -> Self:
        """Score every candidate, and refit the chosen one.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            As for `estimator.fit`.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            The targets.
        **params : dict
            For `estimator.fit`. Those with an entry for each row are split with the folds, but
            `X_val`, `y_val` and `sample_weight_val` never are. `sample_weight` also weighs the
            scores, and `groups` also goes to the splitter. In a pipeline these two go to the
            regressor, with or without its step's prefix. If metadata routing is enabled, each
            goes where it is requested instead.

        Returns
        -------
        self
        """
        budgets = list(dict.fromkeys(checked_budgets(self.budgets)))
        _check_min_score(self.min_score)
        points = _grid_points(self.param_grid)
        estimators = [clone(self.estimator).set_params(**clone(p, safe=False)) for p in points]
        keys = [prefixes(estimator).params + "max_params" for estimator in estimators]
        scorers = named_scorers(self.estimator, self.scoring)
        metadata = self._metadata(scorers, params)
        for point, estimator in zip(points, estimators, strict=True):
            _check_grid_point(point, estimator, X, y, budgets, metadata.fit)
        X, y = indexable(X, y)
        folds = self._folds(X, y, metadata.split)

        rows = list(product(range(len(points)), budgets))
        with tqdm(
            total=len(points) * len(folds) + 1, desc="Paths", disable=not self.verbose
        ) as bar:
            task = partial(delayed(score_path), X=X, y=y, scorers=scorers, metadata=metadata)
            trials = self._trials(task, estimators, budgets, folds, bar)
            results = tabulate([points[k] | {keys[k]: budget} for k, budget in rows], trials)
            metric = deciding_metric({name: scorers.get(name) for name in trials[0][0].scores})
            row_budgets = [budget for _, budget in rows]
            best, enough = smallest_sufficient(
                results, metric, row_budgets, len(folds), self.min_score
            )
            self._warn_if_no_better_than_a_constant(results, metric)

            # A model may descend from the larger ones on its path, as those that were scored did.
            index, chosen = rows[best]
            kept, start = sorted(budget for budget in budgets if budget >= chosen), perf_counter()
            models = budget_path(estimators[index], X, y, kept, **metadata.fit)
            self.refit_time_ = perf_counter() - start
            bar.update()

        scores = (scores_of(model, X, y, scorers, metadata.score)[metric] for model in models)
        on_path = [rows.index((index, budget)) for budget in kept]
        best = first_sound_refit(results, metric, on_path, scores, enough)
        self.best_estimator_ = models[on_path.index(best)]
        self.cv_results_, self.n_splits_, self._metric = results, len(folds), metric
        self.best_index_, self.best_params_ = best, results["params"][best]
        self.best_score_ = float(results[f"mean_test_{metric}"][best])
        is_several = isinstance(self.scoring, list | tuple | dict)
        self.scorer_ = scorers if is_several else scorers["score"]
        self.multimetric_ = is_several or list(trials[0][0].scores) != ["score"]
        return self

    def predict(self, X: ArrayLike, **params: Any) -> Any:
        """Predict with `best_estimator_`.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            With the columns of `fit`.
        **params : dict
            For its `predict`, such as `return_std`.

        Returns
        -------
        ndarray or tuple of ndarray
            What its `predict` returns.
        """
        check_is_fitted(self)
        if is_routing():
            params = process_routing(self, "predict", **params)["estimator"]["predict"]
        return self.best_estimator_.predict(X, **params)

    @available_if(lambda search: hasattr(search.estimator, "predict_contributions"))
    def predict_contributions(
        self, X: ArrayLike, *, background: ArrayLike | None = None
    ) -> np.ndarray:
        """Split the predictions of `best_estimator_` among the columns.

        A search over a `Pipeline` or a `TransformedTargetRegressor` lacks this method, because
        the regressor inside has other columns or units.

        Parameters
        ----------
        X, background
            As for its `predict_contributions`.

        Returns
        -------
        ndarray
            What its `predict_contributions` returns.
        """
        check_is_fitted(self)
        return self.best_estimator_.predict_contributions(X, background=background)

    def score(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None, **params: Any
    ) -> float:
        """Score `best_estimator_` by the metric that chose it.

        Parameters
        ----------
        X, y, sample_weight
            As for `fit`.
        **params : dict
            What else the scorer requests, if metadata routing is enabled.

        Returns
        -------
        float
            Greater is better.
        """
        check_is_fitted(self)
        name = self._metric if isinstance(self.scorer_, dict) else "score"
        scorers = {name: self.scorer_[name] if isinstance(self.scorer_, dict) else self.scorer_}
        if is_routing():
            params |= {} if sample_weight is None else {"sample_weight": sample_weight}
            routed = {name: process_routing(self, "score", **params)[f"scorer_{name}"]["score"]}
        elif params:
            raise TypeError(f"score takes {list(params)} only with enable_metadata_routing=True.")
        else:
            routed = weights_by_scorer(scorers, sample_weight)
        return scores_of(self.best_estimator_, X, y, scorers, routed)[self._metric]

    @property
    def n_features_in_(self) -> int:
        return self.best_estimator_.n_features_in_

    @property
    def feature_names_in_(self) -> np.ndarray:
        return self.best_estimator_.feature_names_in_

    def get_metadata_routing(self) -> MetadataRouter:
        """Get the requests of the estimator, the splitter and the scorers.

        Returns
        -------
        sklearn.utils.metadata_routing.MetadataRouter
        """
        scorers = named_scorers(self.estimator, self.scoring)
        router = MetadataRouter(owner=type(self).__name__)
        router.add(estimator=self.estimator, method_mapping=_calls(fit="fit", predict="predict"))
        router.add(splitter=self._splitter(has_groups=True), method_mapping=_calls(fit="split"))
        return router.add(
            **{f"scorer_{name}": scorer for name, scorer in scorers.items()},
            method_mapping=_calls(fit="score", score="score"),
        )

    def _metadata(self, scorers: dict[str, Any], params: dict[str, Any]) -> Metadata:
        params = {name: value for name, value in params.items() if value is not None}
        if is_routing():
            routed = process_routing(self, "fit", **params)
            score = {name: dict(routed[f"scorer_{name}"]["score"]) for name in scorers}
            return Metadata(dict(routed["estimator"]["fit"]), routed["splitter"]["split"], score)
        prefix = prefixes(self.estimator).fit
        weights, groups = (
            params.get(name, params.get(prefix + name)) for name in ("sample_weight", "groups")
        )
        split = {} if groups is None else {"groups": groups}
        return Metadata(params, split, weights_by_scorer(scorers, weights))

    def _warn_if_no_better_than_a_constant(self, results: dict[str, Any], metric: str) -> None:
        is_r2 = metric == "r2" or self.scoring is None or self.scoring == "r2"
        if is_r2 and (best := np.nanmax(results[f"mean_test_{metric}"])) < 0:
            warnings.warn(
                f"No candidate beats a constant: the best mean score is {best:.3g}. If the rows "
                "are sorted, pass cv=KFold(5, shuffle=True).",
                stacklevel=3,
            )

    def _splitter(self, has_groups: bool) -> Any:
        # KFold would put rows of one group on both sides, which flatters the larger models.
        if has_groups and (self.cv is None or isinstance(self.cv, Integral)):
            return GroupKFold(5 if self.cv is None else self.cv)
        return self.cv

    def _folds(self, X: Any, y: Any, params: dict[str, Any]) -> list[tuple]:
        folds = list(check_cv(self._splitter("groups" in params)).split(X, y, **params))
        if not folds:
            raise ValueError(f"cv={self.cv!r} gave no folds. A generator can be used only once.")
        return folds

    def _trials(
        self, task: Callable, estimators: list, budgets: list[int], folds: list[tuple], bar: tqdm
    ) -> list[list[Trial]]:
        """For each grid point and budget, its trial on each fold."""
        # Results as they come move the bar in this process. Not every backend can give them.
        parallel = Parallel(n_jobs=self.n_jobs, return_as="generator" if self.verbose else "list")
        paths = []
        for path in parallel(task(one, budgets, fold) for one, fold in product(estimators, folds)):
            paths.append(path)
            bar.update()
        by_point = (paths[k : k + len(folds)] for k in range(0, len(paths), len(folds)))
        return [list(trials) for own in by_point for trials in zip(*own, strict=True)]

    def __sklearn_tags__(self) -> Tags:
        tags, inner = super().__sklearn_tags__(), get_tags(self.estimator)
        tags.input_tags = deepcopy(inner.input_tags)
        tags.target_tags.multi_output = inner.target_tags.multi_output
        tags.target_tags.positive_only = inner.target_tags.positive_only
        return tags


def _calls(**callees: str) -> MethodMapping:
    mapping = MethodMapping()
    for caller, callee in callees.items():
        mapping.add(caller=caller, callee=callee)
    return mapping


def _check_min_score(value: Any) -> None:
    is_number = isinstance(value, Real) and not isinstance(value, bool) and not math.isnan(value)
    if value is not None and not is_number:
        raise ValueError(f"min_score must be a number or None, got {value!r}.")


def _grid_points(param_grid: Any) -> list[dict[str, Any]]:
    points = list(ParameterGrid({} if param_grid is None else param_grid))
    if not points:
        raise ValueError("param_grid is empty. Pass None to search the budgets alone.")
    for name in {name for point in points for name in point}:
        if name.rpartition("__")[2] == "max_params":
            raise ValueError(
                f"param_grid holds {name!r}, which budgets sets. Move its values to budgets. The "
                "entries of architecture_grid hold it too: give those to GridSearchCV, and give "
                "this search a grid such as {'neuron': ['affine', 'quadratic']}."
            )
    return points


def _check_grid_point(
    point: dict[str, Any], estimator: Any, X: Any, y: Any, budgets: list[int], params: dict
) -> None:
    try:
        fit_inside(check_budgets, estimator, X, y, budgets, params)
    except ValueError as error:
        if not point:
            raise
        raise ValueError(f"At the grid point {point}: {error}") from error
