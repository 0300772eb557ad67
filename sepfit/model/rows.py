"""Conversion of a DataFrame with column roles to the arrays that the model uses."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from pandas.api.types import is_datetime64_any_dtype

from sepfit.core.arrays import BoolArray, FloatArray, IntArray
from sepfit.core.calendar import Calendar
from sepfit.core.errors import InputError, format_count
from sepfit.core.grouping import compute_group_codes, factorize_pairs
from sepfit.core.labels import factorize_labels, get_any_active_mask, look_up_labels
from sepfit.model import weighted
from sepfit.model.context.encoding import Context, ContextEncoder, convert_to_floats, has_labels
from sepfit.model.price.inflation import PriceIndex

HISTORY_PREFIX = "history_"
# The exposure floor is a low quantile of the positive units over a divisor, so that it binds only
# well below the smallest typical sale.
_SMALL_SALE_QUANTILE, _MIN_EXPOSURE_DIVISOR = 0.01, 5
# Keeps the price effect of an item without a reference price from being zero or entirely undamped.
_DAMPING_BOUNDS = 0.001, 0.999


@dataclass(frozen=True)
class Roles:
    """The column names for each role; see the parameters of `SeparableDemandRegressor`."""

    price: str
    item: list[str]
    time: str | None
    regular_price: str | None
    reference_price: str | None
    exposure: str | None
    exposure_price: str | None
    promotion: list[str]
    segment: str | None
    instruments: list[str]
    store: list[str]
    category: list[str]
    sibling_prices: list[str]
    family: str | None
    competitor_price: list[str]

    @property
    def product(self) -> list[str]:
        """The item columns other than the store columns, which identify a product."""
        return [name for name in self.item if name not in self.store]

    def compute_period_codes(self, frame: pd.DataFrame) -> IntArray:
        """Return a code for each row's period. Each repeat of an item in one gets a new code."""
        time_columns = [] if self.time is None else [self.time]
        keys = pd.Series(compute_group_codes(frame, [*time_columns, *self.item]))
        occurrence = np.asarray(keys.groupby(keys).cumcount(), np.int64)
        return factorize_pairs(compute_group_codes(frame, time_columns), occurrence)

    def compute_shelf_codes(self, frame: pd.DataFrame) -> IntArray:
        """Return a code for each row's shelf: its combination of period, store and category."""
        return factorize_pairs(
            self.compute_period_codes(frame),
            compute_group_codes(frame, [*self.store, *self.category]),
        )

    def get_prices(self, frame: pd.DataFrame) -> FloatArray:
        """Return the price column as floats, and raise `InputError` if any is not finite."""
        price = convert_to_floats(frame[self.price])
        if (missing_mask := np.isnan(price)).any():
            raise InputError(
                f'Column "{self.price}" has {format_count(missing_mask.sum(), "price")} missing or '
                f"infinite (NaN or inf; first at index {frame.index[missing_mask][0]}). "
                "Drop those rows."
            )
        return price

    def get_competitor_prices(self, frame: pd.DataFrame) -> FloatArray:
        """Return the competitors' prices, with shape (rows, competitors); NaN unless positive."""
        prices = np.reshape(
            [convert_to_floats(frame[name]) for name in self.competitor_price], (-1, len(frame))
        ).T
        return np.where(prices > 0, prices, np.nan)

    def select_context(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Return the columns that are direct features of g, with item columns as categoricals."""
        excluded_columns = {
            self.price,
            self.regular_price,
            self.reference_price,
            self.exposure,
            self.exposure_price,
            *self.instruments,
            *self.competitor_price,
        }
        # A numeric or date time is a proxy for demand drift, unless a moving exposure tracks that.
        if self.time is not None and (self.exposure_price or has_labels(frame[self.time])):
            excluded_columns.add(self.time)
        context = frame[[name for name in frame.columns if name not in excluded_columns]]
        return context.astype(
            {name: "category" for name in self.item if name not in excluded_columns}
        )

    def select_controls(self, context_columns: list[str]) -> list[str]:
        """Return the context columns that the price effect is estimated conditional on.

        Lagged features would absorb a permanent price change. Other items' prices would reveal an
        item's own price once the shelf mean is subtracted.
        """
        exposure_columns = [self.exposure, self.exposure_price] if self.exposure_price else []
        excluded_columns = {self.time, *exposure_columns, *self.sibling_prices}
        return [
            name
            for name in context_columns
            if name not in excluded_columns and not name.startswith(HISTORY_PREFIX)
        ]

    def get_times(self, frame: pd.DataFrame) -> FloatArray:
        """Return the time column as floats, with dates in days; NaN if it is absent or text."""
        if self.time is None or has_labels(frame[self.time]):
            return np.full(len(frame), np.nan)
        return convert_to_floats(frame[self.time])

    def get_period_days(self, frame: pd.DataFrame) -> float:
        """Return the length of a period in days; infinity if the time is not a date."""
        if self.time is None or not is_datetime64_any_dtype(frame[self.time]):
            return np.inf
        return Calendar.infer(frame[self.time].dropna()).step_days or np.inf

    def compute_period_ranks(self, frame: pd.DataFrame) -> IntArray | None:
        """Return each row's period rank, or None if there are fewer than two periods."""
        if self.time is None:
            return None
        ranks, periods = pd.factorize(frame[self.time], sort=True, use_na_sentinel=False)
        return ranks.astype(np.int64) if len(periods) > 1 else None


@dataclass(frozen=True)
class ModelRows:
    """Prices, exposures and encoded context. Each array has one entry for each row."""

    # The index into `InputSchema.items`, or -1 for an unseen item.
    items: IntArray
    price: FloatArray
    # The denominator of the relative price. It includes `price_index`.
    reference_price: FloatArray
    price_index: FloatArray
    exposure: FloatArray
    # The exposure or, if that is a moving average, the item's mean training units.
    size: FloatArray
    # The `regular_price` column; NaN where it is unknown.
    stated_price: FloatArray
    # Whether any `promotion` column is active.
    is_flagged: BoolArray
    # `exposure_price / reference_price`; NaN where it is unknown.
    exposure_ratio: FloatArray
    # False where `reference_price` falls back to the pooled median of all items.
    has_reference: BoolArray
    context: Context
    # The relative price at which f is zero.
    origin_ratio: float

    @property
    def ratio(self) -> FloatArray:
        """The relative price, `price / reference_price`."""
        return self.price / self.reference_price

    @property
    def recent_price(self) -> FloatArray:
        """The `exposure_price` column or, where it is unknown, the usual price."""
        return self.reference_price * np.nan_to_num(self.exposure_ratio, nan=self.origin_ratio)


@dataclass(frozen=True)
class InputSchema:
    """The column roles, encodings and normalization constants that are fixed in training."""

    columns: list[str]
    roles: Roles
    encoding: ContextEncoder
    items: list[str]
    # The median price and the mean units of each item, followed by the pooled value for unseen
    # items. They are 1 where prices or units are not normalized.
    usual_price: FloatArray
    usual_units: FloatArray
    # The deflator. `usual_price` is at the price level of the end of training.
    price_index: PriceIndex
    # The relative price at which f is zero.
    origin_ratio: float
    # The within-item fraction of the price variance. For an item without a usual price, only this
    # fraction of its deviation from the pooled price counts as a price change.
    pooled_damping: float
    # The floor of the exposure. After a long run of zeros a moving average is almost zero, and
    # `units / exposure` would be extreme at the next sale.
    min_exposure: float
    # Whether all training targets were non-negative.
    is_non_negative: bool

    @classmethod
    def fit(cls, frame: pd.DataFrame, units: FloatArray, weight: FloatArray, roles: Roles) -> Self:
        """Estimate the usual prices and units, the price index and the context encoding."""
        price, positive_mask = roles.get_prices(frame), units > 0
        is_non_negative = bool(units.min() >= 0)
        small_sale_units = (
            weighted.compute_quantile(
                units[positive_mask], _SMALL_SALE_QUANTILE, weight[positive_mask]
            ).item()
            if positive_mask.any()
            else 1
        )

        items: list[str] = []
        usual_price, usual_units = np.ones((2, 1))
        reference_price = np.ones_like(price)
        price_index = PriceIndex.build_constant()
        if roles.item:
            codes, items = factorize_labels(frame[roles.item])
            if roles.reference_price is None:
                price_index = PriceIndex.fit(price, codes, times := roles.get_times(frame))
                price = price / price_index(times)
            medians = _compute_group_medians(price, codes, weight)
            if medians.min() <= 0:
                raise InputError(
                    f'The usual price of item "{items[medians.argmin()]}" is not above zero. '
                    f'Correct column "{roles.price}", or drop that item.'
                )
            usual_price, reference_price = np.append(medians, np.median(medians)), medians[codes]
            usual_units = np.ones_like(usual_price)
            if is_non_negative:
                means = np.bincount(codes, weight * units) / np.bincount(codes, weight)
                usual_units = np.append(means, weighted.compute_mean(units, weight))
        else:
            if roles.reference_price is not None:
                reference_price, usual_price[0] = _fill_missing(
                    frame[roles.reference_price], weight
                )
            if roles.exposure is not None:
                _, usual_units[0] = _fill_missing(frame[roles.exposure], weight)

        within_variance = weighted.compute_variance(price / reference_price, weight)
        between_variance = weighted.compute_variance(np.log(reference_price), weight)
        within_share = within_variance / (within_variance + between_variance or 1)
        is_relative = bool(roles.item) or roles.reference_price is not None
        return cls(
            columns=list(frame.columns),
            roles=roles,
            encoding=ContextEncoder.fit(roles.select_context(frame)),
            items=items,
            usual_price=usual_price,
            usual_units=usual_units,
            price_index=price_index,
            origin_ratio=1.0
            if is_relative
            else float(weighted.compute_quantile(price, 0.5, weight)),
            pooled_damping=float(np.clip(within_share, *_DAMPING_BOUNDS)),
            min_exposure=min(small_sale_units / _MIN_EXPOSURE_DIVISOR, float(usual_units[-1])) or 1,
            is_non_negative=is_non_negative,
        )

    @property
    def is_relative(self) -> bool:
        """Whether f is a function of the relative price rather than the absolute price."""
        return bool(self.roles.item) or self.roles.reference_price is not None

    def find_item_indices(self, frame: pd.DataFrame) -> IntArray:
        """Return each row's index into `items`, or -1 for an unseen item."""
        columns = self.roles.item
        return look_up_labels(frame[columns], self.items) if columns else np.full(len(frame), -1)

    def build_rows(self, frame: pd.DataFrame) -> ModelRows:
        """Encode `frame`, and fill missing reference prices and exposures from training."""
        roles, all_missing = self.roles, np.full(len(frame), np.nan)

        def read_column(name: str | None) -> FloatArray:
            return all_missing if name is None else convert_to_floats(frame[name])

        def read_positive_column(name: str | None) -> FloatArray:
            return np.where((values := read_column(name)) > 0, values, np.nan)

        items = self.find_item_indices(frame)
        price_index = self.price_index(roles.get_times(frame))
        usual_price = self.usual_price[items] * price_index
        exposure_price = read_positive_column(roles.exposure_price)
        reference_price = _coalesce_arrays(
            read_positive_column(roles.reference_price),
            np.where(items >= 0, usual_price, np.nan),
            exposure_price if self.is_relative else np.ones(len(frame)),
        )
        has_reference = ~np.isnan(reference_price)
        reference_price = _coalesce_arrays(reference_price, usual_price)
        exposure = _coalesce_arrays(read_column(roles.exposure), self.usual_units[items])
        exposure = np.maximum(exposure, self.min_exposure)
        exposure_ratio = exposure_price / reference_price

        derived_features = [
            (roles.reference_price or next(iter(roles.item), None), reference_price),
            (roles.exposure or next(iter(roles.item), None), exposure),
            (roles.exposure_price, exposure_ratio),
            *zip(
                roles.competitor_price,
                roles.get_competitor_prices(frame).T / reference_price,
                strict=True,
            ),
        ]
        context = self.encoding.encode(
            frame, [(name, np.log(values)) for name, values in derived_features if name]
        )
        has_size = ((items >= 0) | (not roles.item)) & (roles.exposure_price is not None)
        size = np.maximum(self.usual_units[items], self.min_exposure)
        return ModelRows(
            items=items,
            price=roles.get_prices(frame),
            reference_price=reference_price,
            price_index=price_index,
            exposure=exposure,
            size=np.where(has_size, size, exposure),
            stated_price=read_positive_column(roles.regular_price),
            is_flagged=get_any_active_mask(frame, roles.promotion),
            exposure_ratio=exposure_ratio,
            has_reference=has_reference,
            context=context,
            origin_ratio=self.origin_ratio,
        )


def _coalesce_arrays(values: FloatArray, *fallbacks: FloatArray) -> FloatArray:
    """Return the first non-NaN value at each position of `values` and `fallbacks`."""
    for fallback in fallbacks:
        values = np.where(np.isnan(values), fallback, values)
    return values


def _fill_missing(column: pd.Series, weight: FloatArray) -> tuple[FloatArray, float]:
    """Return `column` with NaN and zeros replaced by its weighted median, and that median."""
    values = convert_to_floats(column)
    if (values < 0).any() or not (positive_mask := values > 0).any():
        raise InputError(
            f'Column "{column.name}" must hold positive numbers, but has a negative value or no '
            "positive one. Correct it; zeros and missing values are filled with the median."
        )
    median = float(weighted.compute_quantile(values[positive_mask], 0.5, weight[positive_mask]))
    return np.where(positive_mask, values, median), median


def _compute_group_medians(values: FloatArray, groups: IntArray, weight: FloatArray) -> FloatArray:
    """Return each group's weighted median of `values`, taking the lower value at a tie."""
    order = np.lexsort([values, groups])
    group_weight = np.bincount(groups, weight)
    median_rank = np.cumsum(group_weight) - group_weight * (0.5 + 1e-9)
    return values[order][np.searchsorted(np.cumsum(weight[order]), median_rank)]
