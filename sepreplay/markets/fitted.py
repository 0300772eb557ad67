"""A market whose demand comes from a model fitted to a sales table."""

from dataclasses import astuple, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone

from sepfit import InputError, PriceResponse, SalesTable, SeparableDemandRegressor
from sepfit.core.arrays import FloatArray
from sepfit.core.validation import check_array, check_integer, check_non_negative
from sepfit.pricing.amounts import fill_costs_from_margin
from sepfit.sales.table import compute_item_codes
from sepreplay.adapters.contexts import MAX_FEATURE_COUNT, ContextMap, select_candidate_columns
from sepreplay.adapters.growth import estimate_growth
from sepreplay.adapters.smoothness import Smoothness, choose_smoothness
from sepreplay.adapters.tables import (
    compute_period_numbers,
    get_row_costs,
    normalize_response,
)
from sepreplay.adapters.warm_start import warm_start
from sepreplay.markets.base import Episode, Market
from sepreplay.markets.demand import CURVE_POINT_COUNT, TabulatedDemand
from sepreplay.markets.noise import NoiseKind
from sepreplay.policies.adaptive.warm_start import WarmStart
from sepreplay.policies.terms import Terms

_MIN_CALENDAR_ITEM_COUNT = 5  # With fewer items, the mode "auto" resolves to "resampled".


class FittedMarket(Market):
    """A market with the rows of a sales table, and demand from a fitted model.

    Policies receive prices and costs relative to each item's usual price, and demand relative to
    its usual volume, so that one policy learns across items. Results are in money. The price range
    is the one that the data supports.

    Parameters
    ----------
    model : SeparableDemandRegressor
        The fitted model that defines expected demand and the noise variance.
    sales : SalesTable
        The sales whose contexts, items and costs are replayed.
    mode : {"auto", "calendar", "resampled"}, default "auto"
        "calendar" replays the periods in order: a period's items are priced together, and their
        demand is observed at its end. A longer horizon wraps around to the first row. "resampled"
        draws one row per period with replacement, as Bu, Simchi-Levi and Wang assume. "auto" is
        "calendar" for five or more items, and otherwise "resampled".
    rows : array-like of bool or int, optional
        The rows of `sales` to replay, as a mask or as indices. By default, all rows.
    margin : float, optional
        The margin at the usual price, as a fraction, from which missing costs are filled. With
        neither costs nor `margin`, the objective is revenue.
    n_features : int, default 3
        The maximum number of context columns that a policy receives. `adaptive` receives up to 12.
    uncertain : bool, default True
        Whether each run uses a separate posterior draw of the demand curve, instead of the point
        estimate.
    growth : tuple of (float, float) or "estimate", optional
        The exponents `(gamma, alpha)`, or "estimate" for those of `sales`. The rows are detrended
        by the estimated growth of `sales`. In period t of the replay, demand is then multiplied by
        t^gamma and the noise by t^alpha.

    Attributes
    ----------
    mode : {"calendar", "resampled"}
        The mode, with "auto" resolved.
    feature_names : list of str
        The columns of `sales.X` that form the contexts, the most predictive first.
    context_map : ContextMap
        The transformation from those columns to contexts.

    Raises
    ------
    InputError
        If `mode`, `margin`, `n_features` or `growth` is invalid, if no selected row has a known
        usual price and cost, or if `growth` is given and `sales` has fewer than 20 periods.
    """

    def __init__(
        self,
        model: SeparableDemandRegressor,
        sales: SalesTable,
        *,
        mode: str = "auto",
        rows: ArrayLike | None = None,
        margin: float | None = None,
        n_features: int = 3,
        uncertain: bool = True,
        growth: tuple[float, float] | Literal["estimate"] | None = None,
    ) -> None:
        if mode not in ("auto", "calendar", "resampled"):
            raise InputError(f'mode must be "auto", "calendar" or "resampled", not {mode!r}.')
        shelf_response = model.shelf_response(sales.X, promoted=False)
        cost = fill_costs_from_margin(get_row_costs(sales), shelf_response.usual_price, margin)
        response, has_costs = shelf_response.own_response, not np.isnan(cost).all()

        is_selected = np.zeros(len(sales), bool)
        is_selected[slice(None) if rows is None else np.asarray(rows)] = True
        is_usable = is_selected & response.has_reference & ~(np.isnan(cost) & has_costs)
        if not is_usable.any():
            raise InputError(
                f"No row can be replayed: none of the {is_selected.sum():,} selected rows of sales "
                "has a known usual price and cost. Select other rows, or pass margin (--margin)."
            )
        response = response[is_usable]
        self._response = normalize_response(response)
        self._item = compute_item_codes(sales)[is_usable]
        self._usual_price, self._usual_units = response.reference_price, response.exposure
        self._cost = np.nan_to_num(cost[is_usable]) / self._usual_price
        self._periods = compute_period_numbers(sales)[is_usable]
        self._units = sales.y.to_numpy(float)[is_usable]
        self.price_range = float(self._response.min_price[0]), float(self._response.max_price[0])

        candidates = select_candidate_columns(sales.X[is_usable], sales.roles, self._usual_price)
        midrange_demand = self._response.units(sum(self.price_range) / 2)
        self.context_map = ContextMap.fit(
            candidates,
            midrange_demand,
            max(check_integer(n_features, "n_features"), MAX_FEATURE_COUNT),
        )
        self._row_contexts = self.context_map(candidates)
        self.feature_names = self.context_map.names
        self.total_feature_count = len(self.feature_names)
        self.n_features = min(n_features, self.total_feature_count)

        self._variance = np.array(astuple(model.noise_))
        if response.floor == 0:
            self._noise_kind = (
                NoiseKind.ROUNDED if (sales.y % 1 == 0).all() else NoiseKind.LOG_NORMAL
            )
        auto_mode = (
            "calendar" if len(np.unique(self._item)) >= _MIN_CALENDAR_ITEM_COUNT else "resampled"
        )
        self.mode = auto_mode if mode == "auto" else mode
        if self.mode == "calendar":
            self.default_horizon = len(response)
        self.objective, self.uncertain = "profit" if has_costs else "revenue", bool(uncertain)
        self.notes = _build_notes(response, excluded_count=int((is_selected & ~is_usable).sum()))
        if growth is not None:
            self._configure_growth(sales, growth)

    def draw_episode(self, horizon: int, rng: np.random.Generator) -> Episode:
        """Draw the rows and, if `uncertain`, the demand curve of one run.

        Parameters
        ----------
        horizon : int
            The number of rows.
        rng : numpy.random.Generator
            The source of randomness.

        Returns
        -------
        Episode
            The contexts, expected demand, costs and clairvoyant prices of the rows.
        """
        row_count = len(self._item)
        if self.mode == "resampled":
            rows, period = rng.integers(row_count, size=horizon), np.arange(horizon)
        else:
            cycle_index, rows = np.divmod(np.arange(horizon), row_count)
            period_number = cycle_index * self._periods[-1] + self._periods[rows]
            period = np.cumsum(np.diff(period_number, prepend=0) > 0) - 1
        response = (self._response.sample(rng) if self.uncertain else self._response)[rows]
        episode = Episode(
            contexts=self._row_contexts[rows],
            demand=_tabulate_demand(response),
            variance=np.tile(self._variance, (horizon, 1)),
            period_starts=np.flatnonzero(np.diff(period, prepend=-1, append=-1)),
            item=self._item[rows],
            cost=self._cost[rows],
            price_unit=self._usual_price[rows],
            volume=self._usual_units[rows],
            best_price=response.best_price(self._cost[rows]),
            logged_price=np.clip(response.price, *self.price_range),
        )
        return (
            self._apply_growth(episode, self._periods[rows], (period + 1).astype(float))
            if self.growth_options
            else episode
        )

    def choose_smoothness(self, *, criterion: str = "bic") -> Smoothness:
        """Apply `sepreplay.choose_smoothness` to the logged rows, in the policies' units.

        Parameters
        ----------
        criterion : {"bic", "aic", "forward"}, default "bic"
            The selection criterion, as in `sepreplay.choose_smoothness`.

        Returns
        -------
        Smoothness
            The selected orders, and the scores of all candidates.

        Raises
        ------
        InputError
            If `criterion` is unknown, there are fewer than 50 rows, or the price is constant.
        """
        contexts, demand = self._row_contexts[:, : self.n_features], self._units / self._usual_units
        return choose_smoothness(contexts, self._response.price, demand, criterion=criterion)

    def _configure_growth(self, sales: SalesTable, growth: tuple[float, float] | str) -> None:
        self._past_growth = estimate = estimate_growth(sales)
        gamma, alpha = (
            (max(estimate.gamma, 0), max(estimate.alpha, 0))
            if isinstance(growth, str) and growth == "estimate"
            else check_array(growth, (2,), "growth")
        )
        self.growth_options = {
            "gamma": check_non_negative(gamma, "gamma"),
            "alpha": check_non_negative(alpha, "alpha"),
        }
        self.notes += (
            f"{estimate} The replay grows with gamma = {gamma:.2f} and alpha = {alpha:.2f}.",
        )

    def _apply_growth(
        self, episode: Episode, logged_period: FloatArray, replay_period: FloatArray
    ) -> Episode:
        """Detrend each row from `logged_period` to period 1, and grow it to `replay_period`."""
        size = replay_period ** self.growth_options["gamma"]
        logged_size = logged_period**self._past_growth.gamma
        noise_scale = (
            replay_period ** self.growth_options["alpha"] / logged_period**self._past_growth.alpha
        )
        # These factors evaluate the variance polynomial at the logged mean, not the grown one.
        size_ratio_powers = np.vander(logged_size / size, 3, increasing=True)
        return replace(
            episode,
            demand=episode.demand.scale_by(size),
            volume=episode.volume / logged_size,
            variance=episode.variance * size_ratio_powers * noise_scale[:, None] ** 2,
        )


def _tabulate_demand(response: PriceResponse) -> TabulatedDemand:
    low, high = float(response.min_price[0]), float(response.max_price[0])
    curve = response.curve(response.link.to_coordinate(np.linspace(low, high, CURVE_POINT_COUNT)))
    return TabulatedDemand(
        level=response.context_effect,
        steepness=np.maximum(response.steepness, 0),
        curves=curve[None],
        low=low,
        high=high,
        floor=response.floor,
        is_log=response.link.name == "log",
    )


def _build_notes(
    response: PriceResponse, excluded_count: int, min_identified: float = 0.5
) -> tuple[str, ...]:
    """Return the market's notes.

    They include a warning if the fraction of rows with an identified elasticity is below
    `min_identified`.
    """
    notes = [
        "Contexts are replayed as logged: a policy's prices change neither later sales history nor "
        "other items' demand, so gains are for each item alone."
    ]
    if (identified := response.elasticity(response.price)["identified"].mean()) < min_identified:
        notes.append(
            f"The elasticity is identified in only {identified:.0%} of the rows, so this market "
            "says little about the real one."
        )
    if excluded_count:
        notes.append(f"Left out {excluded_count:,} rows with no known usual price or cost.")
    return tuple(notes)


def market_with_warm_start(
    model: SeparableDemandRegressor, sales: SalesTable, *, share: float = 0.5, **options: Any
) -> tuple[FittedMarket, WarmStart]:
    """Split `sales` in time into a warm start (earlier periods) and a market (later periods).

    A clone of `model` is fitted to each part, so the warm start has a realistic estimation error
    and no leakage from the market's demand.

    Parameters
    ----------
    model : SeparableDemandRegressor
        The estimator to clone. It need not be fitted.
    sales : SalesTable
        The sales to split.
    share : float, default 0.5
        The fraction of the periods that the warm start is fitted to.
    **options
        Options of `FittedMarket`, except `rows`.

    Returns
    -------
    market : FittedMarket
        The market of the later periods.
    warm_start : WarmStart
        The prior for `adaptive` from the earlier periods.

    Raises
    ------
    InputError
        If `share` is not strictly between 0 and 1, `sales` has only one period, `model` cannot be
        fitted to a part, or `FittedMarket` rejects `options`.
    """
    earlier, later = sales.split(share)
    earlier_model, later_model = (clone(model).fit(part.X, part.y) for part in (earlier, later))
    market = FittedMarket(later_model, sales, rows=np.arange(len(earlier), len(sales)), **options)

    # The warm start uses the market's reference prices, as every policy does.
    response, market_response = (
        fitted_model.price_response(earlier.X, promoted=False)
        for fitted_model in (earlier_model, later_model)
    )
    usual_price = np.where(
        market_response.has_reference, market_response.reference_price, response.reference_price
    )
    contexts = market.context_map(select_candidate_columns(earlier.X, sales.roles, usual_price))
    terms = Terms(item=compute_item_codes(sales)[: len(earlier)], reference_price=usual_price)
    return market, warm_start(response, contexts, terms, volume=response.exposure)
