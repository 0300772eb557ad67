"""The scikit-learn estimator of separable demand, and the function that loads a saved one."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted, check_random_state, validate_data
from threadpoolctl import threadpool_limits

from sepfit.core.arrays import FloatArray
from sepfit.core.errors import InputError, format_quoted_list
from sepfit.core.files import FilePath
from sepfit.model import storage
from sepfit.model.assortment import fit_assortment
from sepfit.model.context.additive import AdditiveLearner
from sepfit.model.context.boosting import CatBoostLearner
from sepfit.model.context.folds import make_folds
from sepfit.model.context.importance import compute_importances
from sepfit.model.context.learners import Learner
from sepfit.model.context.sklearn_learner import SklearnLearner, find_weight_argument
from sepfit.model.cross.competitors import Competitor
from sepfit.model.cross.shelf import ShelfResponse
from sepfit.model.cross.substitution import Substitution
from sepfit.model.demand import DemandModel, VarianceFunction
from sepfit.model.forecast.fitting import fit_baseline
from sepfit.model.forecast.offsets import PriceOffset
from sepfit.model.inputs import (
    Column,
    Columns,
    broadcast_rows,
    convert_to_frame,
    find_context_groups,
    find_roles,
    select_links,
    validate_sample_weight,
    validate_target,
)
from sepfit.model.links import IDENTITY
from sepfit.model.price.fitting import fit_price_effect
from sepfit.model.price.problem import Problem
from sepfit.model.price.response import PriceResponse
from sepfit.model.price.shrinkage.hierarchy import Hierarchy
from sepfit.model.price.shrinkage.user_prior import UserPrior
from sepfit.model.price.summary import Residuals
from sepfit.model.rows import InputSchema
from sepfit.model.training import TrainingData

# Seeds the folds and nuisance models of f, so that they add no dependence on `random_state` to the
# link and the slopes.
_PRICE_EFFECT_SEED = 0


class SeparableDemandRegressor(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """Demand model with a separable price effect f(p) and context effect g(x).

    f is piecewise linear and non-increasing, and is extrapolated along its outer pieces. It is
    estimated by double machine learning (Chernozhukov et al., 2018) with a state-space filter and
    hierarchical shrinkage. Cross-fitted nuisance models partial out the context, a dynamic GLM
    (West, Harrison and Migon, 1985) filters out each item's drifting level and each period's
    shocks, and the items' slopes are shrunk toward those of their groups. g is then fitted with f
    fixed, as a quadratic trend plus gradient-boosted trees on all other columns. Columns whose
    names start with "history_" are features of g only. docs/model.md gives the equations and
    their sources.

    Columns are specified by name or by position.

    Parameters
    ----------
    price : str or int, optional
        The price column. Default: the column named "price", or the first column of an array.
    item : str, int or list, optional
        The columns that identify an item. Prices and units are then modeled relative to the
        item's usual price and volume.
    time : str or int, optional
        The period column. It adds a drifting level for each item and a shock for each period.
    regular_price : str or int, optional
        The column of undiscounted prices. A row with a lower price is a promotion, which has a
        separate slope. Default: inferred from each item's prices if `time` is set.
    reference_price : str or int, optional
        The column by which prices are divided. Default: the item's median training price. With
        neither this nor `item`, f is a function of the absolute price.
    exposure : str or int, optional
        The column of baseline volumes, which scale the expected units. Default: the item's mean
        training units, or 1 without `item`.
    exposure_price : str or int, optional
        If `exposure` is an average of earlier sales, the column with the price of those sales.
        Its effect is removed from the exposure, so that a permanent price change counts once.
    promotion : str, int or list, optional
        The promotion indicator columns. Each combination of indicators has its own slope of f.
    segment : str or int, optional
        The column that groups items with similar slopes. Default: K-Means clusters of the items.
    n_segments : int or "auto", default="auto"
        The number of K-Means clusters if `segment` is None. "auto" selects it from the data.
    instruments : str, int or list, optional
        Instrumental variables: columns that affect the price but not demand, such as a wholesale
        cost. f is then estimated only from the price variation that they explain.
    store : str, int or list, optional
        The store columns. Items are substitutes only within a store and category. Default:
        detected by column name. An empty list puts all items in one store.
    category : str, int or list, optional
        The category columns. Default: detected by column name. An empty list puts all items in
        one category.
    sibling_prices : str, int or list, optional
        Context columns that hold, or are derived from, the prices of other items in X.
    family : str or int, optional
        The column that groups the variants of a product, such as its storage sizes. They may be
        closer substitutes, and share their elasticity, life cycle and launch volume. Default:
        detected by column name.
    competitor_price : str, int or list, optional
        The columns with each competitor's price for the row's item.
    prior : tuple of float or DataFrame, optional
        External estimates of the regular-price elasticity: `(elasticity, standard_error)` for the
        mean of all items, or a table with those two columns, keyed by item or attribute columns.
    doubts : sequence of str, optional
        Identification failures that cannot be detected from X, one sentence each. If there are
        any, no elasticity is identified.
    link : {"auto", "identity", "log"}, default="auto"
        "identity" is `units = size * f + exposure * g`, where `size` is constant for an item.
        "log" is `units = exposure * exp(f + g)`, with f piecewise linear in the log price. "auto"
        selects "log" unless a test finds the elasticity inversely proportional to the level of
        demand, or the data has non-positive prices, negative units or no sales.
    cv : int, splitter or iterable of splits, optional
        The folds for cross-fitting. Default: three folds of whole periods.
    context_model : scikit-learn regressor, optional
        The learner to use instead of CatBoost.
    context_groups : list of lists, optional
        Groups of columns. g is then the sum of one function of each group and one of the
        remaining columns.
    random_state : int, RandomState or None, default=0
        The seed of g and of the K-Means clusters. The fitted model does not depend on `n_jobs`.
    n_jobs : int or None, default=-1
        The number of cores; -1 uses all. Folds and segments run on joblib's workers if
        `joblib.parallel_config` has configured any.

    Attributes
    ----------
    link_ : str
        The fitted link, "identity" or "log".
    noise_ : VarianceFunction
        The variance of units as a function of their mean, fitted to out-of-fold residuals.
    unexplained_share_ : float
        The fraction of the price variance that the context does not explain.
    instrument_strength_ : float or None
        The first-stage F statistic. Below 10 the instruments are weak, and nothing is identified.
    doubts_ : list of str
        The identification failures that apply to every item.
    substitution_ : Substitution
        The product lines, and the diversion between the items of a shelf.
    competitors_ : list of Competitor
        For each `competitor_price` column, the elasticity to it and its reaction to our prices.
    dip_ : float
        The post-promotion dip: the fraction of a price cut's effect lost in the next period.
    outliers_ : Index
        The training rows given zero weight as probable data entry errors. It is not saved.
    feature_importances_ : ndarray of shape (n_features,)
        Each column's permutation importance for g, as a fraction of the total.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> X = pd.DataFrame({"heat": rng.random(2000)})
    >>> X["price"] = 2 + X["heat"] + rng.random(2000)
    >>> y = rng.poisson(900 * np.exp(2 * X["heat"]) * X["price"] ** -2)
    >>> model = SeparableDemandRegressor().fit(X, y)
    >>> model.link_, round(float(model.elasticity(X)["elasticity"].median()), 1)
    ('log', -2.0)
    """

    def __init__(
        self,
        *,
        price: Column | None = None,
        item: Columns | None = None,
        time: Column | None = None,
        regular_price: Column | None = None,
        reference_price: Column | None = None,
        exposure: Column | None = None,
        exposure_price: Column | None = None,
        promotion: Columns | None = None,
        segment: Column | None = None,
        n_segments: int | str = "auto",
        instruments: Columns | None = None,
        store: Columns | None = None,
        category: Columns | None = None,
        sibling_prices: Columns | None = None,
        family: Column | None = None,
        competitor_price: Columns | None = None,
        prior: pd.DataFrame | tuple[float, float] | None = None,
        doubts: Sequence[str] | None = None,
        link: str = "auto",
        cv: Any = None,
        context_model: Any = None,
        context_groups: Sequence[Columns] | None = None,
        random_state: int | np.random.RandomState | None = 0,
        n_jobs: int | None = -1,
    ) -> None:
        self.price = price
        self.item = item
        self.time = time
        self.regular_price = regular_price
        self.reference_price = reference_price
        self.exposure = exposure
        self.exposure_price = exposure_price
        self.promotion = promotion
        self.segment = segment
        self.n_segments = n_segments
        self.instruments = instruments
        self.store = store
        self.category = category
        self.sibling_prices = sibling_prices
        self.family = family
        self.competitor_price = competitor_price
        self.prior = prior
        self.doubts = doubts
        self.link = link
        self.cv = cv
        self.context_model = context_model
        self.context_groups = context_groups
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the price effect, the cross effects and the context effect.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_rows, n_features)
            Prices and context. Context columns may hold numbers, text, dates and missing values.
            Rows of an array that have no price are excluded from the fit.
        y : array-like of shape (n_rows,)
            Units sold.
        sample_weight : array-like of shape (n_rows,), optional
            Non-negative weights. If all are integers, they are frequency weights. Otherwise the
            positive ones are rescaled to a mean of 1.

        Returns
        -------
        SeparableDemandRegressor
            The fitted estimator.

        Raises
        ------
        InputError
            If a parameter or `sample_weight` is invalid, a specified column is absent, the lengths
            of `X` and `y` differ, a DataFrame has a missing price, or the price never varies.
        ValueError
            If `y` is not a vector of finite numbers.
        """
        self.fit_residuals(X, y, sample_weight)
        return self

    def fit_residuals(
        self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> tuple[TrainingData, Residuals]:
        """Fit the model, and return the training data and the residuals of the price effect.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_rows, n_features)
            Prices and context, as in `fit`.
        y : array-like of shape (n_rows,)
            Units sold.
        sample_weight : array-like of shape (n_rows,), optional
            Non-negative weights, as in `fit`.

        Returns
        -------
        data : TrainingData
            The encoded rows that have a price and a positive weight, and their folds.
        residuals : Residuals
            The state-space filter's innovations for those rows.

        Raises
        ------
        InputError
            If the data or a parameter is invalid, as in `fit`.
        """
        frame = convert_to_frame(X)
        units, weight = (
            validate_target(y, len(frame)),
            validate_sample_weight(sample_weight, len(frame)),
        )
        roles = find_roles(frame, self.get_params(deep=False))
        # Validate on a new instance, so that a failed refit leaves `self` unchanged.
        validate_data(SeparableDemandRegressor(), X, skip_check_array=True)
        seed = int(check_random_state(self.random_state).randint(2**31 - 1))
        make_learner = partial(self._build_learner, has_weights=sample_weight is not None)

        included_mask = weight > 0
        if not hasattr(X, "columns"):
            included_mask &= frame[roles.price].notna().to_numpy()
        frame, units, weight = frame[included_mask], units[included_mask], weight[included_mask]
        schema = InputSchema.fit(frame, units, weight, roles)
        cv = list(self.cv) if isinstance(self.cv, Iterator) else self.cv
        split_rows = partial(
            make_folds, cv, roles.compute_period_ranks(frame), included_mask, _PRICE_EFFECT_SEED
        )
        data = TrainingData.from_frame(
            frame, units, weight, schema, split_rows(), split_rows(blocks_per_fold=1)
        )
        links = select_links(self.link, data.rows.price, units)
        context_groups = find_context_groups(frame, self.context_groups, data.rows.context.names)
        prior = None
        if self.prior is not None:
            prior = UserPrior.from_argument(self.prior, frame, roles.item, roles.price)
        prior_keys = [] if prior is None else list(prior.keys.columns)

        # The matrices have few columns, so BLAS threads would only compete with CatBoost for cores.
        with threadpool_limits(1, "blas"):
            context = data.rows.context
            hierarchy = Hierarchy.build(frame, roles, context, prior_keys, self.n_segments, seed)
            problem = Problem.build(frame, roles, data, hierarchy, prior)
            price_fit = fit_price_effect(problem, links, make_learner(_PRICE_EFFECT_SEED))
            assortment, price_effect = fit_assortment(problem, schema, price_fit)
            price_effect = price_effect.add_failure_reasons(self.doubts or ())
            learner = make_learner(seed)
            if len(context_groups) > 1:
                learner = AdditiveLearner(context_groups, partial(make_learner, seed))
            demand = DemandModel.fit(
                frame, schema, data, price_effect, price_fit.is_outlier, learner
            )
            offset = PriceOffset(schema, demand, assortment)
            baseline, competitors = fit_baseline(problem, offset, price_fit.is_outlier)
            importances = compute_importances(demand.context_effect, context, seed)

        validate_data(self, X, skip_check_array=True)
        self.schema_, self.demand_, self.baseline_ = schema, demand, baseline
        self.assortment_ = replace(assortment, competitors=competitors)
        self.feature_importances_ = np.array([importances.get(name, 0.0) for name in frame.columns])
        self.outliers_ = frame.index[price_fit.is_outlier]
        return data, price_fit.residuals

    def predict(self, X: Any) -> FloatArray:
        """Predict the expected units of each row.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_rows, n_features)
            Rows with the training columns.

        Returns
        -------
        ndarray of shape (n_rows,)
            Expected units, clipped at zero unless a training target was negative.

        Raises
        ------
        InputError
            If `X` lacks a training column or has an invalid price.
        """
        response = self.price_response(X)
        return response.units(response.price)

    def price_response(
        self, X: Any, *, promoted: ArrayLike | None = None, regular_price: ArrayLike | None = None
    ) -> PriceResponse:
        """Return each row's demand as a function of its own price, with g evaluated once.

        For a promotion, this is the response to the discount depth. For any other row, it is the
        response to a permanent price change.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_rows, n_features)
            Rows with the training columns.
        promoted : bool or array-like of shape (n_rows,), optional
            Whether each row is a promotion. A row with an active `promotion` column always is.
            Default: whether the price is below the fitted threshold relative to the regular price.
        regular_price : float or array-like of shape (n_rows,), optional
            The undiscounted price. Default, also for NaN: the `regular_price` column, or else a
            price inferred from the item's earlier prices.

        Returns
        -------
        PriceResponse
            The demand curve of each row.

        Raises
        ------
        InputError
            If `X` lacks a training column or has a missing price, or if `promoted` or
            `regular_price` has the wrong shape.
        """
        frame = self.align_columns(X)
        is_launch = np.zeros(len(frame), bool)
        if (
            self.baseline_
            and (is_launch := self.baseline_.find_launches(frame, self.schema_)).any()
        ):
            frame = self.baseline_.impute_launch_history(frame, self.schema_, is_launch)
        return self.demand_.build_response(
            frame,
            self.schema_,
            broadcast_rows(promoted, bool, len(frame), "promoted"),
            broadcast_rows(regular_price, float, len(frame), "regular_price"),
            is_launch,
        )

    def shelf_response(
        self, X: Any, *, promoted: ArrayLike | None = None, regular_price: ArrayLike | None = None
    ) -> ShelfResponse:
        """Return demand as a function of all the rows' prices, including substitution.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_rows, n_features)
            Rows with the training columns. Include all items of each store, category and period.
        promoted : bool or array-like of shape (n_rows,), optional
            Whether each row is a promotion, as in `price_response`.
        regular_price : float or array-like of shape (n_rows,), optional
            The undiscounted price, as in `price_response`.

        Returns
        -------
        ShelfResponse
            The joint demand of the rows.

        Raises
        ------
        InputError
            If an argument is invalid, as in `price_response`.
        """
        response = self.price_response(X, promoted=promoted, regular_price=regular_price)
        return self.assortment_.build_response(self.align_columns(X), self.schema_, response)

    def decompose(self, X: Any) -> pd.DataFrame:
        """Decompose each row's prediction into the price effect and the context effect.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_rows, n_features)
            Rows with the training columns.

        Returns
        -------
        DataFrame
            `price_effect` and `context_effect`, indexed like `X`. Their sum is the log of the
            expected units under the log link. Under the identity link it is the expected units
            before `predict` clips them at zero. `price_effect` is zero at the reference price, or
            at the median price if there is no reference price.

        Raises
        ------
        InputError
            If `X` lacks a training column or has an invalid price.
        """
        response = self.price_response(X)
        f, g = response.price_effect(response.price), response.context_effect
        if response.link is IDENTITY:
            f, g = response.exposure * f, response.exposure * g
        else:
            g = g + np.log(response.exposure)
        return pd.DataFrame({"price_effect": f, "context_effect": g}, index=_get_index(X, response))

    def demand_curve(self, X: Any, prices: ArrayLike, *, level: float = 0.95) -> pd.DataFrame:
        """Evaluate each row's expected units on a grid of prices.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_rows, n_features)
            Rows with the training columns.
        prices : array-like of shape (k,) or (n_rows, k)
            One grid for all rows, or one for each row.
        level : float, default=0.95
            The confidence level of the interval, which covers the error in f and in the mean level
            of demand, but not the error of g in an individual row.

        Returns
        -------
        DataFrame
            A long table with `row` (the index of `X`), `price`, `demand`, `demand_lower`,
            `demand_upper` and `supported`.

        Raises
        ------
        InputError
            If `X` lacks a training column, a price is invalid, `prices` has the wrong shape, or
            `level` is not in (0, 1).
        """
        response = self.price_response(X)
        price_grid = np.atleast_2d(np.asarray(prices, float))
        demand, lower, upper, is_supported = response.curves(
            price_grid, level=level, n_jobs=self.n_jobs
        )
        return pd.DataFrame(
            {
                "row": _get_index(X, response).to_flat_index().repeat(price_grid.shape[1]),
                "price": np.broadcast_to(price_grid, demand.shape).flatten(),
                "demand": demand.ravel(),
                "demand_lower": lower.ravel(),
                "demand_upper": upper.ravel(),
                "supported": is_supported.ravel(),
            },
            copy=False,
        )

    def elasticity(self, X: Any, *, level: float = 0.95) -> pd.DataFrame:
        """Estimate the own-price elasticity at each row's price.

        For a promotion it is the elasticity with respect to the discounted price, and otherwise
        with respect to the regular price. At a knot of f it is the mean of the one-sided values.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_rows, n_features)
            Rows with the training columns.
        level : float, default=0.95
            The confidence level of the interval.

        Returns
        -------
        DataFrame
            `elasticity`, `elasticity_lower`, `elasticity_upper` and `identified`, indexed like `X`.
            The elasticity is NaN where the expected units are not positive. `identified` is False
            if the slope does not differ significantly from zero, if the price is outside the
            supported range, or for a cause that `explain_unidentified` returns.

        Raises
        ------
        InputError
            If `X` lacks a training column or has an invalid price, or `level` is not in (0, 1).
        """
        response = self.price_response(X)
        return response.elasticity(response.price, level=level).set_axis(_get_index(X, response))

    def get_own_data_weight(self, X: Any) -> FloatArray:
        """Return the weight of each item's own price changes in its regular-price elasticity.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_rows, n_features)
            Rows with the training columns.

        Returns
        -------
        ndarray of shape (n_rows,)
            Weights in [0, 1]. The remainder is shrinkage toward the item's groups.

        Raises
        ------
        InputError
            If `X` lacks a training column.
        """
        return self.demand_.price_effect.pooling.get_own_data_weight(self.align_columns(X))

    def explain_unidentified(self, X: Any) -> list[str]:
        """Return the cause that applies if a row's regular-price elasticity is not identified.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_rows, n_features)
            Rows with the training columns.

        Returns
        -------
        list of str
            One cause for each row. It applies only where `identified` is False.

        Raises
        ------
        InputError
            If `X` lacks a training column or has an invalid price.
        """
        response, frame = self.price_response(X, promoted=False), self.align_columns(X)
        return self.demand_.price_effect.identification.list_causes(
            self.schema_.find_item_indices(frame), response.supports(response.price)
        )

    def segments(self, X: Any) -> pd.Series:
        """Return the segment of each row.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_rows, n_features)
            Rows with the training columns.

        Returns
        -------
        Series
            The value of the `segment` column, or else the item's cluster, numbered from 1. It is
            missing for a segment or item that was not seen in training.

        Raises
        ------
        InputError
            If `X` lacks a training column.
        """
        frame = self.align_columns(X)
        groups = self.demand_.price_effect.pooling.find_groups(frame, "segment")
        if (column := self.schema_.roles.segment) is not None:
            return frame[column].where(groups >= 0).rename("segment")
        return pd.Series(groups + 1, frame.index, "Int64", "segment").mask(groups < 0)

    def align_columns(self, X: Any) -> pd.DataFrame:
        """Return `X` as a DataFrame with the training column names.

        Columns are matched by name if both `X` and the training data have names, and otherwise by
        position. Missing prices in an array are filled with the median training price.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_rows, n_features)
            Rows with the training columns.

        Returns
        -------
        DataFrame
            The rows of `X`. Columns matched by name keep their order, and extra ones are kept.

        Raises
        ------
        InputError
            If `X` is empty, has duplicate column names or lacks a training column.
        ValueError
            If columns are matched by position and their number differs from training.
        NotFittedError
            If the estimator is not fitted.
        """
        check_is_fitted(self)
        frame, columns = convert_to_frame(X), self.schema_.columns
        if hasattr(self, "feature_names_in_") and hasattr(X, "columns"):
            if missing_columns := [name for name in columns if name not in frame.columns]:
                raise InputError(
                    f"X lacks {format_quoted_list(missing_columns)}, which the model was fitted "
                    "with. Pass all the training columns."
                )
            return frame
        validate_data(self, X, reset=False, skip_check_array=True)
        frame = frame.set_axis(columns, axis=1)
        if hasattr(X, "columns"):
            return frame
        return frame.fillna({self.schema_.roles.price: self.assortment_.median_price})

    @property
    def link_(self) -> str:
        """The name of the fitted link, "identity" or "log"."""
        return self.demand_.price_effect.link.name

    @property
    def noise_(self) -> VarianceFunction:
        """The variance of units as a function of their mean."""
        return self.demand_.noise

    @property
    def substitution_(self) -> Substitution:
        """The product lines, and the diversion ratio between the items of a shelf."""
        return self.assortment_.substitution

    @property
    def competitors_(self) -> list[Competitor]:
        """The elasticity to each competitor's price, and its reaction to ours."""
        return self.assortment_.competitors

    @property
    def dip_(self) -> float:
        """The fraction of a price cut's effect that is lost in the next period."""
        return self.assortment_.dip

    @property
    def unexplained_share_(self) -> float:
        """The fraction of the price variance that the context does not explain."""
        return self.demand_.price_effect.identification.unexplained_share

    @property
    def doubts_(self) -> list[str]:
        """The identification failures that apply to every item."""
        return self.demand_.price_effect.identification.failure_reasons

    @property
    def instrument_strength_(self) -> float | None:
        """The first-stage F statistic, or None without `instruments`."""
        return self.demand_.price_effect.identification.instrument_strength

    def save(self, path: FilePath, *, recipe: Mapping[str, Any] | None = None) -> None:
        """Write the model to a zip archive of JSON and CatBoost files, without pickle.

        `cv`, `random_state` and `prior` are stored as None unless they are integers.

        Parameters
        ----------
        path : str or path-like
            The output file, which is replaced atomically.
        recipe : mapping, optional
            A `SalesTable.recipe` to store with the model, for `load_recipe`.

        Raises
        ------
        InputError
            If `context_model` is set, or a parameter or `recipe` cannot be serialized.
        NotFittedError
            If the estimator is not fitted.
        """
        check_is_fitted(self)
        if self.context_model is not None:
            raise InputError(
                "A model with a context_model cannot be saved without pickle. Refit it with "
                "context_model=None, or serialize it with pickle."
            )
        saved_model = storage.SavedModel(
            parameters=self.get_params(),
            has_feature_names=hasattr(self, "feature_names_in_"),
            schema=self.schema_,
            demand=self.demand_,
            assortment=self.assortment_,
            baseline=self.baseline_,
            importances=self.feature_importances_,
        )
        storage.write_model(path, saved_model, recipe)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = True
        tags.input_tags.allow_nan = True
        return tags

    def _build_learner(self, seed: int, *, has_weights: bool) -> Learner:
        if self.context_model is None:
            return CatBoostLearner(seed, self.n_jobs)
        if has_weights and find_weight_argument(self.context_model) is None:
            raise InputError(
                f"context_model={self.context_model!r} does not take a sample_weight. Omit "
                "sample_weight, or pass a regressor whose fit method accepts it."
            )
        return SklearnLearner(self.context_model, seed)


def load(path: FilePath) -> SeparableDemandRegressor:
    """Load a model written by `SeparableDemandRegressor.save`.

    Parameters
    ----------
    path : str or path-like
        The model file, in the current format version or an earlier one.

    Returns
    -------
    SeparableDemandRegressor
        The fitted estimator, without `outliers_`.

    Raises
    ------
    FileNotFoundError
        If `path` does not exist.
    InputError
        If the file is not a model file, is corrupt, or has a newer format version.
    """
    saved_model = storage.read_model(path)
    model = SeparableDemandRegressor(**saved_model.parameters)
    model.schema_, model.demand_, model.assortment_ = (
        saved_model.schema,
        saved_model.demand,
        saved_model.assortment,
    )
    model.baseline_, model.feature_importances_ = saved_model.baseline, saved_model.importances
    model.n_features_in_ = len(saved_model.schema.columns)
    if saved_model.has_feature_names:
        model.feature_names_in_ = np.array(saved_model.schema.columns, object)
    return model


def _get_index(X: Any, response: PriceResponse) -> pd.Index[Any]:
    return X.index if isinstance(X, pd.DataFrame) else pd.RangeIndex(len(response))
