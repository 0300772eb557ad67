"""The regressors of the baseline: the context, the season and the life cycle."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from pandas.api.types import is_datetime64_any_dtype

from sepfit.core.arrays import FloatArray, IntArray
from sepfit.model import weighted
from sepfit.model.context.encoding import Context
from sepfit.model.price.curve import build_spline_basis
from sepfit.model.price.state_space.controls import has_within_variation
from sepfit.model.rows import Roles

_YEAR_DAYS = 365.25
_MIN_SEASONAL_SPAN_DAYS = 400  # The year must repeat, or a season would be a trend.
# The last harmonic of each block of yearly terms. A harmonic needs `_MIN_PERIODS_PER_CYCLE`.
_HARMONIC_BLOCK_ENDS, _MIN_PERIODS_PER_CYCLE = (2, 5, 12), 3
# A categorical column with more levels has no terms, and neither has its season or life cycle.
_MAX_LEVEL_COUNT = 40
_MAX_GROUP_COUNT = 10
# A numeric column with this many distinct values is continuous, and has knots at these quantiles.
_MIN_DISTINCT_COUNT, _KNOT_QUANTILES = 11, (0, 0.25, 0.5, 0.75, 1)
# The knots of the life cycle, as fractions of this quantile of the ages. They are dense at launch,
# and the last piece is long, since it is extrapolated.
_AGE_KNOT_FRACTIONS, _MAX_AGE_QUANTILE = (0, 1 / 32, 1 / 16, 1 / 8, 1 / 4, 1 / 2, 1), 0.9


@dataclass(frozen=True)
class TermInputs:
    """The encoded `context`, the `time` and the `age` of rows. An unknown age is NaN."""

    context: Context
    time: FloatArray
    age: FloatArray

    def __getitem__(self, rows: IntArray) -> Self:
        return type(self)(self.context[rows], self.time[rows], self.age[rows])


@dataclass(frozen=True)
class NumericTerm:
    """A linear spline of column `index` of `Context.numbers`, whose missing values are `median`.

    `seasonal_coefficients` regress a continuous column on the first two harmonics of the year.
    """

    index: int
    knots: FloatArray
    median: float
    seasonal_coefficients: FloatArray


@dataclass(frozen=True)
class BaselineTerms:
    """The specification of the regressors, in blocks that each share a prior variance.

    Attributes
    ----------
    numeric
        The numeric context columns that vary within items.
    competitors
        The index in `Context.numbers` of each competitor's log relative price.
    categorical
        The index in `Context.codes` and the level count of each column that varies within items.
    groups
        The same for the columns, such as the category, whose levels have their own season and
        life cycle.
    harmonic_count
        The number of yearly harmonics.
    age_knots
        The knots of the life cycle; empty if no item was launched in training.
    time_range
        The first and the last training time.
    """

    numeric: list[NumericTerm]
    competitors: list[int]
    categorical: list[tuple[int, int]]
    groups: list[tuple[int, int]]
    harmonic_count: int
    age_knots: FloatArray
    time_range: tuple[float, float]

    @classmethod
    def fit(
        cls,
        frame: pd.DataFrame,
        roles: Roles,
        inputs: TermInputs,
        series: IntArray,
        attributes: list[str],
    ) -> Self:
        """Choose the terms; `attributes` are the columns that group products."""
        context, time = inputs.context, inputs.time
        numeric_names, label_names = np.split(np.array(context.names), [context.numbers.shape[1]])
        names = set(roles.select_controls(context.names)) - {
            *roles.promotion,
            *roles.competitor_price,
            *roles.item,
        }
        harmonic_count = 0
        if (
            roles.time
            and is_datetime64_any_dtype(frame[roles.time])
            and np.ptp(time) > _MIN_SEASONAL_SPAN_DAYS
        ):
            cycle_count = _YEAR_DAYS / roles.get_period_days(frame) / _MIN_PERIODS_PER_CYCLE
            harmonic_count = min(int(cycle_count), _HARMONIC_BLOCK_ENDS[-1])
        level_counts = list(enumerate(context.codes.max(axis=0, initial=0).tolist()))
        ages = inputs.age[~np.isnan(inputs.age)]
        max_age = np.quantile(ages, _MAX_AGE_QUANTILE) if len(ages) else 0
        return cls(
            numeric=[
                _fit_numeric_term(index, inputs, series, harmonic_count > 0)
                for index, name in enumerate(numeric_names)
                if name in names
                and not (harmonic_count and name.startswith("calendar_year"))
                and has_within_variation(context.numbers[:, index], series)
            ],
            competitors=[context.names.index(name) for name in roles.competitor_price],
            categorical=[
                (index, count)
                for index, count in level_counts
                if label_names[index] in names
                and count <= _MAX_LEVEL_COUNT
                and has_within_variation(context.codes[:, index], series)
            ],
            groups=[
                (index, count)
                for index, count in level_counts
                if label_names[index] in attributes and count <= _MAX_GROUP_COUNT
            ][:2],
            harmonic_count=harmonic_count,
            age_knots=max_age * np.array(_AGE_KNOT_FRACTIONS if max_age else ()),
            time_range=(float(time.min()), float(time.max())),
        )

    def build_blocks(self, inputs: TermInputs) -> list[FloatArray]:
        """Return the blocks of regressors. The first has one column for each competitor."""
        numbers, codes = inputs.context.numbers, inputs.context.codes
        blocks = [np.nan_to_num(numbers[:, self.competitors])]
        for term in self.numeric:
            values = np.nan_to_num(numbers[:, term.index], nan=term.median)
            blocks += _build_spline_blocks(term.knots, values)
        blocks += [_build_dummies(codes[:, index], count) for index, count in self.categorical]

        harmonics = _build_harmonics(inputs.time, self.harmonic_count)
        blocks += np.hsplit(harmonics, 2 * np.array(_HARMONIC_BLOCK_ENDS[:-1]))
        elapsed = (inputs.time - self.time_range[0]) / (np.ptp(self.time_range) or 1)
        group_terms = [harmonics[:, :4]]
        if len(self.age_knots):
            is_launched, age = ~np.isnan(inputs.age), np.nan_to_num(inputs.age)
            blocks += _build_spline_blocks(self.age_knots, age)
            blocks.append((~is_launched * elapsed)[:, None])
            group_terms.append(age[:, None] / self.age_knots[-1])
        for index, count in self.groups:
            dummies = _build_dummies(codes[:, index], count)
            blocks += [
                (dummies[:, :, None] * terms[:, None]).reshape(len(terms), -1)
                for terms in group_terms
            ]
        return [blocks[0], *(block for block in blocks[1:] if block.size)]

    def compute_seasonal_change(self, time: FloatArray, origin: float) -> dict[int, FloatArray]:
        """Return the usual change since `origin` of each numeric column, by its index."""
        change = _build_harmonics(time, 2) - _build_harmonics(np.array([origin]), 2)
        return {term.index: change @ term.seasonal_coefficients for term in self.numeric}


def _fit_numeric_term(
    index: int, inputs: TermInputs, series: IntArray, is_seasonal: bool
) -> NumericTerm:
    values = inputs.context.numbers[:, index]
    median = float(np.nanmedian(values))
    values, weight = np.nan_to_num(values, nan=median), np.ones(len(values))
    is_continuous = len(pd.unique(values)) >= _MIN_DISTINCT_COUNT
    knots = np.unique(np.quantile(values, _KNOT_QUANTILES if is_continuous else (0, 1)))
    coefficients = np.zeros(4)
    if is_continuous and is_seasonal:
        design = np.column_stack([_build_harmonics(inputs.time, 2), inputs.time])
        design = weighted.subtract_group_means(design, series, weight)
        coefficients = weighted.solve_least_squares(design, values, weight, ridge=1e-9)[:4]
    return NumericTerm(index, knots, median, coefficients)


def _build_spline_blocks(knots: FloatArray, values: FloatArray) -> list[FloatArray]:
    """Return a line and its bends, as separate blocks so that the bends can shrink to zero."""
    if len(knots) < 2:
        return []
    line = (values[:, None] - knots[0]) / np.ptp(knots)
    bends = build_spline_basis(knots, values)[:, :-1] / np.diff(knots)[:-1]
    return [line, bends]


def _build_dummies(codes: np.ndarray, level_count: int) -> FloatArray:
    return np.asarray(codes[:, None] == 1 + np.arange(level_count), float)


def _build_harmonics(time: FloatArray, count: int) -> FloatArray:
    """Return the sine and the cosine of each of the first `count` harmonics of the year."""
    codes, times = pd.factorize(time)
    angles = 2 * np.pi * np.outer(times, 1 + np.arange(count)) / _YEAR_DAYS
    return np.stack([np.sin(angles), np.cos(angles)], axis=2).reshape(len(times), -1)[codes]
