"""Detection of columns that are computed from the same period's units or price.

Such a column is unknown when the price is set, or leaves the price no variation of its own, so it
absorbs the effect of the price. A valid covariate can correlate with both just as strongly, and
dropping it would bias the elasticity, so correlation alone never excludes a column. The tests
regress a column's first differences within items on the units or the price.
"""

from collections.abc import Iterable, Iterator, Mapping

import numpy as np
import pandas as pd

from sepfit.core.arrays import FloatArray, IntArray
from sepfit.core.differences import ConsecutiveRowPairs, compute_log
from sepfit.core.grouping import compute_group_codes, is_functionally_dependent
from sepfit.core.headers import UNKNOWN, parse_header
from sepfit.sales.leakage.own_prices import has_price_scale, is_price_copy
from sepfit.sales.recipe import ColumnRoles
from sepfit.sales.schema.vocabulary import score_header
from sepfit.sales.tolerances import OUTLIER_FRACTION, compute_true_fraction, infer_resolution

# Bounds on the run time: row pairs per file and per regression, and other columns per formula.
_SAMPLE_PAIR_COUNT, _FIT_PAIR_COUNT, _MAX_OPERAND_COUNT = 10_000, 600, 20
_MAX_LAG_COUNT = 14  # Moving averages of up to this many periods are detected.
_MIN_PAIRS_PER_REGRESSOR = 3  # Against overfitting.
# A formula may fail in some rows, as at a reset or a change of cost, so it is refitted this many
# times on this fraction of the rows with the smallest residuals.
_REFIT_COUNT, _INLIER_FRACTION = 3, 0.7
_MAX_REFIT_RATIO = 0.7  # Refitting stops once it leaves over this fraction of the residual scale.
# The same period's terms must shrink the residuals to the first fraction, or to the second if the
# rest is within the column's rounding error.
_MAX_EXACT_RESIDUAL, _MAX_ROUNDED_RESIDUAL = 0.02, 0.25
_MIN_SLOPE_PAIR_COUNT = 13  # With fewer, the standard error of a slope is unreliable.
_MIN_T_STATISTIC = 4  # High, because every column is tested.
# A count of the same sales has a slope of 1 on the units, within the first bound. Its slope on the
# price, given the units, is under the second, or under half of a covariate's. Unless the units
# bound it, the regression must explain the third as a fraction of its variance.
_UNITS_SLOPE_TOLERANCE, _PRICE_SLOPE_TOLERANCE, _MIN_R_SQUARED = 0.4, 0.3, 0.7
# The rank correlations that confirm a header that names a result, and one that only hints at it, as
# "sales" or a currency does beside an unknown word.
_MIN_HEADER_CORRELATION, _MIN_HINT_CORRELATION = 0.3, 0.7
_UNITS_CONCEPTS = {"units", "revenue", "profit", "tax", "fee", "return", "outcome"}
_SALES_CONCEPTS = {"sales", "sold", "volume"}
_PRICE_CONCEPTS = {"discount", "profit"}
# These place a quantity in another period or another shop, or before the sales.
_EXOGENOUS_CONCEPTS = {"lag", "plan", "competitor", "marketing", "shipping", "stock"}


class DerivationTests:
    """The tests of columns against the units and price of time-ordered `rows`."""

    def __init__(
        self,
        rows: pd.DataFrame,
        columns: ColumnRoles,
        item_codes: IntArray,
        row_pairs: ConsecutiveRowPairs,
    ) -> None:
        self._rows, self._columns, self._item_codes = rows, columns, item_codes
        self._units, self._price = (
            rows[name].to_numpy(float) for name in (columns.units, columns.price)
        )
        self._pairs = row_pairs.sample_pairs(_SAMPLE_PAIR_COUNT)
        previous_rows = np.arange(len(rows))  # An item's first row stands in for earlier ones.
        previous_rows[row_pairs.later] = row_pairs.earlier
        lag_indices = [self._pairs.later]
        while len(lag_indices) <= _MAX_LAG_COUNT:
            lag_indices.append(previous_rows[lag_indices[-1]])
        self._lag_index = np.column_stack(lag_indices)
        self._role_operands = [
            rows[name].to_numpy(float)
            for name in (columns.cost, columns.regular_price, columns.stock)
            if name
        ]

    def find_units_leaks(self, candidates: Mapping[str, FloatArray]) -> list[str]:
        """Return the `candidates` that are computed from the units, or from others that are."""
        units, price, time, item = self._units, self._price, self._columns.time, self._columns.item
        leaks = [
            name
            for name, values in candidates.items()
            if self._is_named_result(name, values, units) or self._is_count_of_sales(values)
        ]
        candidates = {name: values for name, values in candidates.items() if _is_non_binary(values)}
        if candidates.keys() <= set(leaks):
            return leaks
        groupings = (
            [[time], *([time, name] for name in item if len(item) > 1)] if time and item else []
        )
        totals = [
            np.bincount(codes, amount)[codes]
            for codes in (compute_group_codes(self._rows, keys) for keys in groupings)
            for amount in (units, units * price)
        ]
        amounts = [units * factor for factor in (price, *self._role_operands)]
        terms = self._stack_terms([*amounts, np.log1p(units)], totals)
        controls = self._stack_terms([], [price, *self._role_operands])
        leaks += [
            name
            for name, values in candidates.items()
            if name not in leaks and self._is_formula(values, units, terms, controls)
        ]
        while new_leaks := self._find_joint_formulas(candidates, leaks, controls):
            leaks += new_leaks
        return leaks

    def find_price_leaks(self, candidates: Mapping[str, FloatArray]) -> list[str]:
        """Return the `candidates` that are computed from the price, alone or with another price."""
        price, leaks, no_terms = self._price, list[str](), self._stack_terms([], [])
        operands = [
            name
            for name, values in candidates.items()
            if has_price_scale(values[self._pairs.later], price[self._pairs.later])
        ]
        operand_terms = {
            name: self._stack_terms([], [candidates[name]])
            for name in operands[:_MAX_OPERAND_COUNT]
        }
        controls = self._stack_terms([], self._role_operands)

        def rank_column(name: str) -> tuple[bool, bool]:
            concepts = parse_header(name)
            is_amount = not concepts & {"statistic", "percent"}
            return is_amount and "competitor" in concepts, is_amount and "price" in concepts

        # A competitor's price and the ratio to it each determine the price given the other. Prices
        # are tested last, so that the ratio is the one excluded.
        for name in sorted(candidates, key=rank_column):
            values = candidates[name]
            others = [
                terms for other, terms in operand_terms.items() if other not in [name, *leaks]
            ]
            if (
                self._is_named_result(name, values, price)
                or is_price_copy(
                    values, price, self._pairs, is_competitor="competitor" in parse_header(name)
                )
                or self._is_formula(values, price, no_terms, controls)
                or (
                    others
                    and self._is_formula(values, price, no_terms, np.hstack([controls, *others]))
                )
            ):
                leaks.append(name)
        return leaks

    def _find_joint_formulas(
        self, candidates: Mapping[str, FloatArray], leaks: list[str], controls: FloatArray
    ) -> list[str]:
        """Return the `candidates` that are computed from the units or `leaks`, and other columns.

        A part of the units is their difference from the other parts, and a conversion rate is their
        ratio to the visitors. The driver in such a formula stays, if its header names it or all
        items share it.
        """
        time, item = self._columns.time, self._columns.item
        terms = self._stack_terms(
            [candidates[name] for name in leaks if name in candidates][:_MAX_OPERAND_COUNT], []
        )
        operands = {
            name: self._stack_terms([], [values])
            for name, values in candidates.items()
            if name not in leaks
        }
        drivers = [
            name
            for name in operands
            if _is_exogenous(name)
            or (time and item and is_functionally_dependent(self._rows, name, [time]))
        ]

        def is_joint_formula(name: str) -> bool:
            others = [other for other in operands if other != name][:_MAX_OPERAND_COUNT]
            subsets = {(), tuple(other for other in others if other in drivers), tuple(others)}
            designs = (
                np.hstack([controls, *(operands[other] for other in subset)]) for subset in subsets
            )
            return any(
                self._is_formula(candidates[name], self._units, terms, design, max_lag=1)
                for design in designs
            )

        return [name for name in operands if name not in drivers and is_joint_formula(name)]

    def _stack_terms(
        self, linear: Iterable[FloatArray], log_linear: Iterable[FloatArray]
    ) -> FloatArray:
        """Return the differences of each series, and those of the logarithms of `log_linear`."""
        pairs, log_linear = self._pairs, list(log_linear)
        differences = [
            *map(pairs.compute_difference, [*linear, *log_linear]),
            *map(pairs.compute_log_difference, log_linear),
        ]
        return np.nan_to_num(np.reshape(differences, (len(differences), len(pairs.later))).T)

    def _is_named_result(self, name: str, values: FloatArray, source: FloatArray) -> bool:
        """Return whether the header `name` denotes a result of `source`, and the values agree."""
        concepts, is_units = parse_header(name), source is self._units
        is_named = bool(concepts & (_UNITS_CONCEPTS if is_units else _PRICE_CONCEPTS))
        is_sales = is_units and (
            bool(concepts & _SALES_CONCEPTS)
            or concepts - {"regular", "promotion", "net", "gross"} == {"currency"}
        )
        is_hinted = is_sales or (is_units and score_header(name)["revenue"] > 0)
        if _is_exogenous(name) or not (is_named or is_hinted):
            return False
        changes = self._stack_terms([np.nan_to_num(values), source], [])
        if not (_is_non_binary(values) and changes.any(axis=0).all()):
            return False
        # A baseline of the units is smoothed, so a header without unknown words decides alone.
        if is_units and (is_named or is_sales) and UNKNOWN not in concepts:
            return True
        min_correlation = (
            _MIN_HEADER_CORRELATION if is_named or "unit" in concepts else _MIN_HINT_CORRELATION
        )
        correlation = abs(pd.DataFrame(changes).corr("spearman").to_numpy()[0, 1])
        return bool(correlation > max(min_correlation, _MIN_T_STATISTIC / np.sqrt(len(changes))))

    def _is_count_of_sales(self, values: FloatArray) -> bool:
        """Return whether `values` count a random part of the units, as transactions do.

        Then E[values | units, price] is proportional to the units alone. For a covariate such as
        footfall it also rises with the price: equal units at a higher price imply more of it.
        """
        pairs, codes = self._pairs, self._item_codes
        sample, units = np.nan_to_num(values[pairs.later]), self._units[pairs.later]
        is_bounded = (
            compute_true_fraction(sample > units) < OUTLIER_FRACTION / 2 and not (sample % 1).any()
        )
        # A flag is bounded by any positive units, so only periods without a sale can show a bound.
        if (sample < 0).any() or not (
            _is_non_binary(sample) or (is_bounded and 2 * (units == 0).sum() > sample.sum())
        ):
            return False
        y, x = (
            pairs.compute_difference(series)
            * (np.bincount(codes) / np.maximum(np.bincount(codes, series), 1e-12))[
                codes[pairs.later]
            ]
            for series in (np.nan_to_num(values), self._units)
        )
        design = np.column_stack([x, pairs.compute_log_difference(self._price)])
        inverse_gram = np.linalg.pinv(design.T @ design)
        units_slope, price_slope = slopes = inverse_gram @ design.T @ y
        residual_sum = ((y - design @ slopes) ** 2).sum()
        units_error, price_error = np.sqrt(np.diag(inverse_gram) * residual_sum / max(len(y), 1))
        elasticity = design[:, 1] @ x / np.maximum(design[:, 1] @ design[:, 1], 1e-12)
        return bool(
            len(y) >= _MIN_SLOPE_PAIR_COUNT
            and abs(units_slope - 1) < _UNITS_SLOPE_TOLERANCE
            and units_slope > _MIN_T_STATISTIC * units_error
            and abs(price_slope)
            < max(_PRICE_SLOPE_TOLERANCE + is_bounded * price_error, -units_slope * elasticity / 2)
            and (is_bounded or residual_sum < (1 - _MIN_R_SQUARED) * (y @ y))
        )

    def _is_formula(
        self,
        values: FloatArray,
        source: FloatArray,
        terms: FloatArray,
        controls: FloatArray,
        *,
        max_lag: int = _MAX_LAG_COUNT,
    ) -> bool:
        """Return whether `values` are an exact function that needs the same period's `source`.

        Each form of `values` is regressed on `controls` and the earlier values of `source`, in
        levels and logarithms, with and without its current value and `terms`.
        """
        if not _is_non_binary(values):
            return False
        ends = np.nan_to_num(values[self._lag_index[:, :2]])  # A zero amount is often left blank.
        # Stores that share a change of the column and of the price are one observation.
        is_new = (
            ~pd.DataFrame(np.hstack([ends, self._price[self._lag_index[:, :2]]]))
            .duplicated()
            .to_numpy()
        )
        sample = np.flatnonzero((ends[:, 0] != ends[:, 1]) & is_new)[:_FIT_PAIR_COUNT]
        # Totals by period could fit any column with few distinct changes, such as the weather.
        terms = terms[:, : len(np.unique(np.diff(ends[sample]))) // _MIN_PAIRS_PER_REGRESSOR]
        spare_count = (
            len(sample) // _MIN_PAIRS_PER_REGRESSOR - terms.shape[1] - controls.shape[1] - 3
        )
        if spare_count < 2:
            return False
        lag_index = self._lag_index[sample, : 1 + np.clip(spare_count // 4, 1, max_lag)]
        lags = source[lag_index]
        lags = np.nan_to_num(np.stack([lags, compute_log(lags)], axis=2).reshape(len(sample), -1))
        past = np.hstack([np.ones((len(sample), 1)), controls[sample], lags[:, 2:]])
        design = np.hstack([past, lags[:, :2], terms[sample]])
        ends, units, resolution = (
            ends[sample],
            self._units[lag_index[:, :2]],
            infer_resolution(ends[sample].ravel()),
        )
        for form, shifted_form in zip(
            _iter_forms(ends, units), _iter_forms(ends + resolution, units), strict=True
        ):
            change = form[:, 0] - form[:, 1]
            is_valid = np.isfinite(change)
            if is_valid.sum() < (_MIN_PAIRS_PER_REGRESSOR - 1) * design.shape[1]:
                continue
            change = change[is_valid]
            residual = _compute_residual_scale(design[is_valid], change)
            rounding_error = np.median(np.nan_to_num(abs(shifted_form - form))[is_valid])
            min_baseline = max(residual, 1e-6 * float(abs(change).mean())) / (
                _MAX_ROUNDED_RESIDUAL if residual <= rounding_error else _MAX_EXACT_RESIDUAL
            )
            if min_baseline < abs(change).max() and min_baseline < _compute_residual_scale(
                past[is_valid], change
            ):
                return True
        return False


def _is_exogenous(name: str) -> bool:
    """Return whether the header `name` denotes a quantity that the period's sales don't affect."""
    concepts = parse_header(name)
    is_comparison = "statistic" in concepts and bool(concepts & {"lag", "plan"})
    return bool(concepts & _EXOGENOUS_CONCEPTS) and not is_comparison


def _is_non_binary(values: FloatArray) -> bool:
    """Return whether `values` has more than two distinct values, counting NaN as one."""
    # Testing a prefix first usually avoids hashing the whole array.
    return any(len(pd.unique(subset)) > 2 for subset in (values[:1000], values))


def _iter_forms(values: FloatArray, units: FloatArray) -> Iterator[FloatArray]:
    """Yield `values` read as an amount, a total over `units`, a ratio, or a rate."""
    yield values
    yield values / np.where(units > 0, units, np.nan)
    yield compute_log(values)
    # A markup or growth (+) or a discount or margin (-), as a fraction or a percentage.
    for divisor in (1, -1, 100, -100):
        yield compute_log(1 + values / divisor)


def _compute_residual_scale(design: FloatArray, target: FloatArray) -> float:
    """Return the largest absolute residual among the inliers of a trimmed least squares fit."""
    design = design / np.maximum(np.linalg.norm(design, axis=0), 1e-12)
    is_inlier, scale = np.ones(len(target), bool), np.inf
    ridge = 1e-12 * np.eye(design.shape[1])  # The regressors may be collinear.
    for _ in range(_REFIT_COUNT + 1):
        inliers = design[is_inlier]
        errors = np.abs(
            target
            - design @ np.linalg.solve(inliers.T @ inliers + ridge, inliers.T @ target[is_inlier])
        )
        previous_scale, scale = scale, np.sort(errors)[int(_INLIER_FRACTION * len(errors))]
        if scale > _MAX_REFIT_RATIO * previous_scale:
            break
        is_inlier = errors <= scale
    return float(scale)
