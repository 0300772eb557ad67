"""Controls from the context: linear terms, and cross-fitted predictions of price and demand."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from sepfit.core.arrays import FloatArray, IntArray
from sepfit.model import weighted
from sepfit.model.context.encoding import Context
from sepfit.model.price.curve import build_spline_basis
from sepfit.model.price.state_space.panel_index import PanelIndex

# A categorical column that needs more dummies gets no linear terms, and is left to the learners.
_MAX_DUMMY_COUNT = 12
# Both correlations that identify a shelf price index must exceed this in absolute value.
_MIN_INDEX_CORRELATION = 0.7
# A spline has one piece per this many rows, up to this many pieces, which limits overfitting. The
# first pair is for the price prediction, and the second for each instrument.
_MIN_ROWS_PER_TERM, _SPLINE_PIECE_COUNT = 25, 6
_MIN_ROWS_PER_INSTRUMENT, _MAX_INSTRUMENT_PIECE_COUNT = 1000, 3
# A column is log-transformed only if its minimum exceeds this fraction of its median. Values nearer
# to zero would become high-leverage points.
_MIN_RATIO_TO_MEDIAN = 0.01

# The indices of the first control columns. A spline of E[price | x] predicts every price regressor,
# so one learner suffices for all of them.
LIFT, LATENT_STATE, DEMAND_PREDICTION = 0, 1, 2
PRICE_PREDICTION = slice(3, 3 + _SPLINE_PIECE_COUNT)


def build_controls(
    context: Context, lift: FloatArray, panel: PanelIndex, weight: FloatArray
) -> FloatArray:
    """Return `lift`, zero columns for the state and predictions, and standardized linear terms."""
    terms = list(map(transform_numbers, context.numbers.T))
    for codes in context.codes.T:
        if has_within_variation(codes, panel.series) and codes.max() <= _MAX_DUMMY_COUNT:
            terms += [1.0 * (codes == level) for level in np.unique(codes)[1:]]
    terms += _build_age_terms(panel)
    linear_terms = [
        standardize_column(term, weight)
        for term in terms
        if has_within_variation(term, panel.series)
    ]
    return np.column_stack([lift, np.zeros((len(lift), PRICE_PREDICTION.stop - 1)), *linear_terms])


def find_shelf_price_indices(
    numbers: FloatArray, price: FloatArray, panel: PanelIndex
) -> list[bool]:
    """Return whether each column of `numbers` is an average of the other prices on the shelf.

    Such a column correlates positively with those prices and, within a block, negatively with the
    row's own price. As a control it would absorb the effect of both.
    """
    # In a static panel the block totals are constant, so any predictor of the price would match.
    if not panel.is_dynamic:
        return [False] * numbers.shape[1]
    ones = np.ones(len(price))
    demean_by_series = partial(weighted.subtract_group_means, groups=panel.series, weight=ones)
    demean_by_block = partial(weighted.subtract_group_means, groups=panel.block, weight=ones)
    own_price = demean_by_series(price)
    other_price_sum = np.bincount(panel.block, own_price)[panel.block] - own_price
    within_block_price = demean_by_block(own_price)

    def correlate_columns(first: FloatArray, second: FloatArray) -> float:
        return float(first @ second / (np.linalg.norm(first) * np.linalg.norm(second) or 1))

    columns = (demean_by_series(np.nan_to_num(column)) for column in numbers.T)
    return [
        correlate_columns(column, other_price_sum) > _MIN_INDEX_CORRELATION
        and correlate_columns(demean_by_block(column), within_block_price) < -_MIN_INDEX_CORRELATION
        for column in columns
    ]


def build_spline(values: FloatArray, weight: FloatArray) -> FloatArray:
    """Return the `PRICE_PREDICTION` columns; with few rows, the trailing ones are zero."""
    piece_count = int(np.clip(weight.sum() // _MIN_ROWS_PER_TERM, 1, _SPLINE_PIECE_COUNT))
    knots = weighted.compute_quantile(values, np.linspace(0, 1, piece_count + 1), weight)
    columns = np.zeros((len(values), _SPLINE_PIECE_COUNT))
    columns[:, :piece_count] = np.transpose(
        [standardize_column(column, weight) for column in build_spline_basis(knots, values).T]
    )
    return columns


def build_instruments(
    columns: Sequence[FloatArray], panel: PanelIndex, weight: FloatArray
) -> FloatArray:
    """Return a spline basis of each column, which identifies the curvature given enough rows.

    Each additional term increases the weak-instrument bias.
    """
    piece_count = int(
        np.clip(weight.sum() // _MIN_ROWS_PER_INSTRUMENT, 1, _MAX_INSTRUMENT_PIECE_COUNT)
    )
    terms = []
    for column in columns:
        values = weighted.subtract_group_means(transform_numbers(column), panel.series, weight)
        knots = weighted.compute_quantile(values, np.linspace(0, 1, piece_count + 1), weight)
        terms += [standardize_column(term, weight) for term in build_spline_basis(knots, values).T]
    return np.reshape(terms, (len(terms), len(weight))).T


def transform_numbers(values: FloatArray) -> FloatArray:
    """Impute NaN with the median, and take the log of positive amounts such as prices."""
    observed = values[~np.isnan(values)]
    if not len(observed):
        return np.zeros(len(values))
    median = np.median(observed)
    imputed = np.where(np.isnan(values), median, values)
    return np.log(imputed) if observed.min() > _MIN_RATIO_TO_MEDIAN * median > 0 else imputed


def standardize_column(values: FloatArray, weight: FloatArray) -> FloatArray:
    """Return `values` with weighted mean 0 and variance 1, or zeros if they are constant."""
    standard_deviation = np.sqrt(weighted.compute_variance(values, weight))
    is_constant = standard_deviation <= 1e-9 * np.abs(values).max()
    return (values - weighted.compute_mean(values, weight)) / (
        np.inf if is_constant else standard_deviation
    )


def has_within_variation(values: np.ndarray, series: IntArray) -> bool:
    """Return whether `values` vary within any series."""
    last_values = np.empty(series.max() + 1, values.dtype)
    last_values[series] = values
    return not np.array_equal(values, last_values[series], equal_nan=True)


def _build_age_terms(panel: PanelIndex) -> list[FloatArray]:
    """Return terms for a shared life cycle, which are zero for series present from period 0."""
    first_period = np.full(panel.series.max() + 1, panel.period.max())
    np.minimum.at(first_period, panel.series, panel.period)
    age = panel.period - first_period[panel.series]
    is_launched = first_period[panel.series] > 0
    return [is_launched * term for term in (np.log1p(age), np.sqrt(age), 1.0 * age)]
