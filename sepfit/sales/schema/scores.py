"""The score of each column for each role: the evidence of its header, its values and arithmetic.

A role goes to the column with the highest positive score. Weights are in the points of
`EXACT_SCORE`, the score of a header that names the role exactly.
"""

from collections.abc import Collection
from itertools import permutations, product

import numpy as np
import pandas as pd

from sepfit.core.errors import InputError, format_quoted_list
from sepfit.core.grouping import count_groups, is_functionally_dependent
from sepfit.core.headers import UNKNOWN, format_option_name, parse_header
from sepfit.sales.io.dates import is_date_like
from sepfit.sales.io.numbers import read_flags
from sepfit.sales.schema.items import ROUNDED_ID_PATTERN
from sepfit.sales.schema.sample import ColumnSample, is_whole
from sepfit.sales.schema.vocabulary import EXACT_SCORE, score_headers
from sepfit.sales.tolerances import OUTLIER_FRACTION, ROUNDING_RTOL, compute_true_fraction

_CLOSE_CALL_MARGIN = 0.5  # Scores that differ by less are tied. Header scores are integers.
_VETO = -np.inf
# Dates outweigh any header over period numbers. A time that is constant within items, such as a
# launch date, is a candidate only under an exact header, as in a file of one period.
_DATE_BONUS, _CONSTANT_TIME_PENALTY = 7, 8
# Leaves only an exact header a candidate, so that its invalid values are reported.
_WRONG_TYPE_PENALTY = EXACT_SCORE - 1
_POOR_ID_PENALTY = 3  # Ranks a SKU with blanks, or rounded by a spreadsheet, below a product name.
_ARITHMETIC_BONUS = 3  # Makes a column with an unknown header a candidate.
_VARYING_UNITS_BONUS = 1.5  # At most; ranks the units above a bundle size that is usually 1.
_WHOLE_UNITS_BONUS = 1  # Ranks a count above a volume or weight of the same sales.
_MAX_OPERAND_COUNT = 12  # Columns per role in the search for price * units = revenue, for speed.
# A regular price equals the price paid in over this fraction of rows.
_MIN_UNDISCOUNTED_FRACTION = 0.1
_PERIOD_CODE_PATTERN = r"(19|20)\d\d[-/]?[0-5]\d([0-3]\d)?"  # A month, week or day, as in 202405.
_AMOUNT_ROLES = ["price", "units", "revenue"]


class RoleScores:
    """A table of scores by column and role, from which the roles are assigned one at a time."""

    def __init__(
        self, sample: ColumnSample, roles: dict[str, str], unavailable: Collection[str]
    ) -> None:
        self.sample, self.roles = sample, dict(roles)
        self.table = (
            score_headers(sample.cells.columns).drop([*unavailable, *roles.values()]).astype(float)
        )

    def list_candidates(self, role: str, *, min_score: float = 0) -> list[str]:
        """Return the column of `role`, or else the free columns over `min_score`, best first."""
        if role in self.roles:
            return [self.roles[role]]
        scores = self.table[role].sort_values(ascending=False, kind="stable")
        return scores.index[scores > min_score].tolist()

    def assign_role(self, role: str, *, flag: str | None = None, is_optional: bool = False) -> None:
        """Give `role` to its best column, if it has a candidate and no column yet.

        Of tied columns, one that determines the others is chosen: a finer key, an equal amount, or
        the revenue after discounts.
        Without one, `InputError` names `flag`, unless the role `is_optional` and takes the first.
        """
        if role in self.roles or not self.list_candidates(role):
            return
        tied = self.list_candidates(
            role, min_score=max(self.table[role].max() - _CLOSE_CALL_MARGIN, 0)
        )
        winners = [
            name
            for name in sorted(tied)
            if all(self._is_covered(other, name, role) for other in set(tied) - {name})
        ]
        if not (winners or is_optional):
            raise InputError(
                f"{format_quoted_list(tied)} could each be the {role.replace('_', ' ')}. "
                f"Name one with {flag or format_option_name(role)}."
            )
        self.roles[role] = (winners or tied)[0]
        self.table = self.table.drop(self.roles[role])

    def add_identifier_evidence(self) -> None:
        """Score the store and product candidates by their blanks, and by values unlike IDs."""
        has_receipts, products = (
            bool(self.list_candidates("receipt")),
            self.list_candidates("product"),
        )
        # An ID and a name that determine each other confirm each other, unlike a line number.
        for name, other in permutations(products, 2):
            if self._is_covered(name, other, "product") and self._is_covered(
                other, name, "product"
            ):
                self._add_points(name, "product", _CLOSE_CALL_MARGIN)
        for name in {*self.list_candidates("store"), *self.list_candidates("product")} & {
            *self.table.index
        }:
            values = self.sample.get_values(name)
            blank_fraction = values.match_rows("").mean()
            is_rounded = values.match_rows(ROUNDED_ID_PATTERN).any()
            if (
                blank_fraction > OUTLIER_FRACTION
                or is_rounded
                or 2 * len(values.text) > len(values.column)
            ):
                self._add_points(name, "product", -_POOR_ID_PENALTY - blank_fraction)
            is_count = "count" in parse_header(name) and self.sample.is_numeric(name)
            # Orders from a web shop have no store, and are sales all the same.
            if is_count or blank_fraction > (OUTLIER_FRACTION if has_receipts else 0.5):
                self.table.loc[name, "store"] = _VETO
            if (
                blank_fraction == 1
                or is_date_like(values.column)
                or values.match_rows(r"-?\d+[.,]\d*[1-9]\d*").mean() > 0.5
            ):
                self.table.loc[name, ["store", "product"]] = _VETO

    def add_time_evidence(self, item: list[str]) -> None:
        """Raise the time scores of dates, and lower those of values that cannot be periods."""
        cells = self.sample.cells
        for name in self.table.index:
            concepts = parse_header(name)
            if is_date := is_date_like(cells[name]):
                # Any header but that of another event, such as a launch, leaves dates a candidate.
                floor = -np.inf if concepts & {"event", "canceled"} else -EXACT_SCORE
                self.table.loc[name, "time"] = max(self.table["time"][name], floor) + _DATE_BONUS
            elif (
                self.table["time"][name] > -EXACT_SCORE
                and self.sample.get_values(name).match_rows(_PERIOD_CODE_PATTERN).mean()
                > 1 - OUTLIER_FRACTION
            ):
                self._add_points(
                    name, "time", _DATE_BONUS * (not is_functionally_dependent(cells, name, item))
                )
            elif self.table["time"][name] <= 0:
                continue
            elif (
                "month" not in concepts
                and self.sample.get_values(name).match_rows(r"[^:]*\d[^:]*").mean() < 0.5
            ):
                self._add_points(name, "time", -_WRONG_TYPE_PENALTY)
            elif (
                "day" in concepts and self.list_candidates("month") and self.list_candidates("year")
            ):
                self.table.loc[name, "time"] = EXACT_SCORE
            # A year may be an attribute, such as a model year, unless it completes a unique key.
            elif concepts == {"year"} and not any(
                count_groups(cells, list({name, other, *item})) == len(cells)
                for other in cells.columns
                if other == name or not self.sample.is_numeric(other)
            ):
                self.table.loc[name, "time"] = _VETO
            if is_date and is_functionally_dependent(cells, name, item):
                self._add_points(name, "time", -_CONSTANT_TIME_PENALTY)

    def add_amount_evidence(self) -> None:
        """Score the amount roles by the type of the values, and by price * units = revenue."""
        sample, table = self.sample, self.table
        optional_roles = ["revenue", "cost", "regular_price", "discount", "stock"]
        for name in table.index[(table[[*_AMOUNT_ROLES, *optional_roles]] > 0).any(axis=1)]:
            if not sample.is_numeric(name):
                self._add_points(name, ["price", "units"], -_WRONG_TYPE_PENALTY)
                is_flag = read_flags(sample.get_values(name)) is not None
                table.loc[name, optional_roles[:-1] if is_flag else optional_roles] = _VETO
            elif table["units"][name] > 0:
                self._add_points(name, "units", self._score_units(name))

        for name, role in self._find_arithmetic_roles():
            self._add_points(name, role, _ARITHMETIC_BONUS)

    def add_price_evidence(self) -> None:
        """Rescore the price candidates that are row totals, or that exceed the price paid."""
        if "units" not in self.roles or "price" in self.roles:
            return
        sample, table, units = self.sample, self.table, self.sample.get_amounts(self.roles["units"])
        for name in self.list_candidates("price"):
            amounts, concepts = sample.get_amounts(name), parse_header(name)
            # A price that shifts with the units over time also varies less once divided by them.
            is_plausible = "total" in concepts or is_whole((100 * amounts / units)[units != 1])
            if is_plausible and sample.is_multiplied_by(amounts, units):
                table.loc[name, ["price", "revenue"]] = _VETO, table["price"][name] - 1
        names = self.list_candidates("price")
        paid_prices = {
            name: sample.get_amounts(name) for name in names if UNKNOWN not in parse_header(name)
        }
        revenue_names = self.list_candidates("revenue")[:1]
        paid_prices |= {name: sample.get_amounts(name) / units for name in revenue_names}
        for name, (other, paid_price) in product(names, paid_prices.items()):
            ratio = paid_price / sample.get_amounts(name)
            is_regular = (~(abs(ratio - 1) > ROUNDING_RTOL)).mean() > _MIN_UNDISCOUNTED_FRACTION
            is_doubtful = parse_header(name) & {"price", UNKNOWN} != {"price"}
            if other in revenue_names and is_doubtful and not is_regular:
                table.loc[name, "price"] = _VETO  # A rate of sale, or the price of fuel.
            elif (
                (
                    is_regular
                    or parse_header(other) & {"net", "actual", "promotion", "discount"}
                    or table["regular_price"][name] > 0
                )
                and self._is_discount(ratio)
                and not (other in revenue_names and self._is_blend(paid_price, name))
            ):
                # Under a doubtful header it may be a dearer product's price.
                if is_regular and not is_doubtful:
                    table.loc[name, "regular_price"] = max(
                        table["regular_price"][name], EXACT_SCORE - 1
                    )
                table.loc[name, "price"] = _VETO

    def _add_points(self, name: str, roles: str | list[str], points: float) -> None:
        self.table.loc[self.table.index == name, roles] += points

    def _find_arithmetic_roles(self) -> set[tuple[str, str]]:
        """Return each column, with its role, that satisfies price * units = revenue in most rows.

        Two of the three must be candidates already. Rows of one unit are no evidence.
        """
        sample, matches = self.sample, set[tuple[str, str]]()
        candidates = {(name, role) for role in _AMOUNT_ROLES for name in self.list_candidates(role)}
        operands = [
            [
                (name, role)
                for name in self.list_candidates(role, min_score=-_ARITHMETIC_BONUS)[
                    :_MAX_OPERAND_COUNT
                ]
            ]
            for role in _AMOUNT_ROLES
        ]
        for triple in product(*operands):
            if len(candidates.intersection(triple)) > 1 and len(dict(triple)) == len(triple):
                price, units, revenue = (sample.get_amounts(name).to_numpy() for name, _ in triple)
                errors = np.abs(price * units / revenue - 1)[units != 1]
                if compute_true_fraction(errors[np.isfinite(errors)] < ROUNDING_RTOL / 2) > 0.5:
                    matches.update(triple)
        return matches

    def _score_units(self, name: str) -> float:
        """Return the evidence that the numeric column `name` holds the units sold."""
        amounts = self.sample.get_amounts(name)
        # "Sales" is the revenue if it has cents, or is a multiple of the price.
        if self.table["revenue"][name] > 0 and (
            not is_whole(amounts)
            or any(
                is_whole(amounts / self.sample.get_amounts(price))
                for price in self.list_candidates("price")[:1]
            )
        ):
            return _VETO
        varying_fraction = self.sample.compute_varying_fraction(amounts)
        is_pack_size = not varying_fraction and amounts.max() > 1
        if is_pack_size:
            return -_WRONG_TYPE_PENALTY
        points = _VARYING_UNITS_BONUS * varying_fraction + _WHOLE_UNITS_BONUS * is_whole(amounts)
        # Without a price column, the units divide the revenue into whole cents, unless it mixes
        # prices. A doubtful header needs that confirmation.
        for revenue in [] if self.list_candidates("price") else self.list_candidates("revenue")[:1]:
            if is_whole(100 * self.sample.get_amounts(revenue) / amounts) and revenue != name:
                return points + _ARITHMETIC_BONUS
            if UNKNOWN in parse_header(name) and self.table["units"][name] < EXACT_SCORE / 2:
                return _VETO
        return points

    def _is_discount(self, ratio: pd.Series) -> bool:
        """Return whether a `ratio` of two prices is a varying discount, not a constant tax rate."""
        lower_fraction = (ratio < 1 - ROUNDING_RTOL).mean()
        return bool(
            lower_fraction > OUTLIER_FRACTION >= (ratio > 1 + ROUNDING_RTOL).mean()
            and self.sample.compute_varying_fraction(ratio.fillna(1)) > OUTLIER_FRACTION
        )

    def _is_blend(self, unit_value: pd.Series, price_name: str) -> bool:
        """Return whether revenue over units is a mean of several prices, beside a usable price.

        Such a mean is neither in whole cents nor a whole percentage off. It falls with every
        discounted order, so a shelf price that varies is preferred, unless a discount column
        explains the difference.
        """
        price = self.sample.get_amounts(price_name)
        is_lower = unit_value < (1 - ROUNDING_RTOL) * price
        return not (
            is_whole(100 * unit_value[is_lower])
            or is_whole((100 * unit_value / price)[is_lower], tolerance=0.1)
            or self.list_candidates("discount")
            or self.table["regular_price"][price_name] > 0
            or self.sample.compute_varying_fraction(price) <= OUTLIER_FRACTION
        )

    def _is_covered(self, name: str, other: str, role: str) -> bool:
        """Return whether the column `name` adds nothing to `other` in `role`."""
        if role in ("time", "store", "product"):
            pair_count = count_groups(self.sample.cells, [name, other])
            return pair_count <= (1 + OUTLIER_FRACTION) * count_groups(self.sample.cells, [other])
        amounts, other_amounts = self.sample.get_amounts(name), self.sample.get_amounts(other)
        is_equal = np.allclose(amounts, other_amounts, rtol=ROUNDING_RTOL, equal_nan=True)
        return is_equal or (role == "revenue" and self._is_discount(other_amounts / amounts))
