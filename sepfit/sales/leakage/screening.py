"""Selection of the context columns: redundancy and leakage checks, and promotion detection."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from pandas.api.types import is_float_dtype

from sepfit.core.arrays import BoolArray, FloatArray
from sepfit.core.differences import ConsecutiveRowPairs
from sepfit.core.errors import format_count, format_quoted_list
from sepfit.core.grouping import compute_group_codes, count_groups, is_functionally_dependent
from sepfit.core.headers import normalize_header, parse_header
from sepfit.core.labels import get_active_mask
from sepfit.core.parallel import map_threads
from sepfit.sales.leakage.derived_columns import DerivationTests
from sepfit.sales.leakage.own_prices import (
    find_correlated_products,
    find_own_price_items,
    get_item_mask,
    has_price_scale,
)
from sepfit.sales.leakage.redundancy import explain_redundancy
from sepfit.sales.notes import NoteLog
from sepfit.sales.panel.features import choose_calendar_features
from sepfit.sales.panel.regular_prices import (
    DEEP_DISCOUNT,
    find_regular_price,
    infer_regular_prices,
    is_discount_indicator,
    is_promotion_indicator,
)
from sepfit.sales.recipe import ColumnKind, ColumnRoles, FeatureSpec, ForecastRule, ItemLabels
from sepfit.sales.tolerances import compute_true_fraction

_MIN_ROWS_PER_PRICE = 5  # With fewer on average, any column could be a function of the price.
# The offset added to units before a logarithm is this quantile of the positive units: a small sale
# on the data's own scale, and less sensitive to outliers than the minimum.
_LOG_OFFSET_QUANTILE = 0.01
# A column that is the own price in over this fraction of rows is dropped instead of masked.
_MAX_OWN_PRICE_FRACTION = 0.9
# Without promotion flags, deep discounts in over this fraction of rows get a caution.
_MAX_UNFLAGGED_DISCOUNT_FRACTION = 0.03
# A column marks events if it is active in under 70% of the rows. Its events are transient, and are
# reset in future periods, if under 75% of its active rows are followed by another.
_MAX_ACTIVE_FRACTION, _MAX_TRANSIENT_PERSISTENCE = 0.7, 0.75


def choose_features(
    rows: pd.DataFrame,
    columns: ColumnRoles,
    kinds: Mapping[str, ColumnKind],
    include: Collection[str],
    notes: NoteLog,
) -> tuple[ColumnRoles, FeatureSpec]:
    """Select the columns of `kinds` that pass the checks or are in `include`, as context.

    The returned roles are `columns` with any regular price column that was detected.
    """
    screen = _ColumnScreen(rows, columns, kinds, include, notes)
    screen.drop_columns(
        dict(
            zip(
                screen.candidates,
                map_threads(partial(explain_redundancy, rows, columns), screen.candidates),
                strict=True,
            )
        )
    )
    screen.drop_units_leaks()
    screen.detect_regular_price()
    own_items_by_column = screen.mask_own_prices()
    line_items_by_column = screen.mask_line_prices(own_items_by_column)
    screen.drop_price_leaks()
    promotions = screen.find_promotions()

    positive_units = screen.units[screen.units > 0]
    context_price_columns = [
        name
        for name, values in screen.get_numeric_columns().items()
        if parse_header(name) & {"price", "competitor"} and has_price_scale(values, screen.price)
    ]
    return screen.columns, FeatureSpec(
        context={name: kinds[name] for name in screen.candidates},
        forecast_rules={
            name: "reset" if name in promotions else screen.infer_forecast_rule(name)
            for name in screen.candidates
        },
        own_price_items={
            name: own_items_by_column[name]
            for name in own_items_by_column
            if name in screen.candidates
        },
        line_price_items={
            name: line_items_by_column[name]
            for name in line_items_by_column
            if name in screen.candidates
        },
        context_price_columns=context_price_columns,
        competitor_prices=[
            name
            for name in context_price_columns
            if "competitor" in (concepts := parse_header(name))
            and not concepts & {"lag", "cost", "purchase"}
            and name not in own_items_by_column
        ],
        promotions=promotions,
        calendar=choose_calendar_features(rows[columns.time]) if columns.time else [],
        log_offset=(
            float(np.quantile(positive_units, _LOG_OFFSET_QUANTILE, method="lower"))
            if len(positive_units)
            else 1.0
        ),
    )


class _ColumnScreen:
    """Mutable screening state. Each check runs on the `candidates` that earlier checks kept."""

    def __init__(
        self,
        rows: pd.DataFrame,
        columns: ColumnRoles,
        candidates: Collection[str],
        include: Collection[str],
        notes: NoteLog,
    ) -> None:
        self.rows, self.columns, self.include, self.notes = rows, columns, include, notes
        # Sorted, so that the model does not depend on the file's column order.
        self.candidates = sorted(candidates, key=normalize_header)
        self.price = rows[columns.price].to_numpy(float)
        self.units = rows[columns.units].to_numpy(float)
        self.item_codes = compute_group_codes(rows, columns.item)
        self.row_pairs = ConsecutiveRowPairs.from_items(self.item_codes)

    def get_numeric_columns(self) -> dict[str, FloatArray]:
        """Return the values of the candidates that have a float dtype."""
        return {
            name: self.rows[name].to_numpy(float)
            for name in self.candidates
            if is_float_dtype(self.rows[name])
        }

    def drop_columns(self, reasons: Mapping[str, str | None]) -> None:
        """Remove each candidate that has a reason in `reasons`, unless it is in `include`."""
        for name, reason in reasons.items():
            if reason and name not in self.include:
                self.candidates.remove(name)
                self.notes.record_dropped_column(name, reason)

    def drop_units_leaks(self) -> None:
        """Drop the candidates that are computed from the same period's units."""
        if candidates := self.get_numeric_columns():
            tests = DerivationTests(self.rows, self.columns, self.item_codes, self.row_pairs)
            self.drop_columns(
                dict.fromkeys(
                    tests.find_units_leaks(candidates),
                    "it is computed from the same period's units",
                )
            )

    def drop_price_leaks(self) -> None:
        """Drop the candidates that are computed from the same period's price."""
        rows, columns, names = self.rows, self.columns, []
        if candidates := self.get_numeric_columns():
            names = DerivationTests(
                rows, columns, self.item_codes, self.row_pairs
            ).find_price_leaks(candidates)
        # Without periods, a label that the price determines is the arm of a price test. With them
        # it may be a season that sets the price, which must stay.
        keys = [*columns.item, columns.price]
        if columns.time is None and _MIN_ROWS_PER_PRICE * count_groups(rows, keys) <= len(rows):
            names += [
                name
                for name in self.candidates
                if is_functionally_dependent(rows, name, keys)
                and not is_functionally_dependent(rows, name, columns.item)
            ]
        self.drop_columns(dict.fromkeys(names, "it is computed from the same period's price"))

    def detect_regular_price(self) -> None:
        """Assign the regular price role, if it is unassigned, to a candidate that fits it."""
        if self.columns.regular_price is None and (
            name := find_regular_price(
                self.price, self.get_numeric_columns(), self.item_codes, self.row_pairs
            )
        ):
            self.columns = replace(self.columns, regular_price=name)
            reason = f'The regular price column is "{name}" (--regular-price).'
            self.notes.add_note("guess", "regular_price", reason)
            if name not in self.include:
                self.candidates.remove(name)
                reason = f'"{name}" stays out of the context: it is the regular price.'
                self.notes.add_note("column set aside", name, reason)

    def mask_own_prices(self) -> dict[str, ItemLabels]:
        """Mask each candidate for the items whose own price it is, and return those items.

        One brand's price remains a valid covariate, a competitor's price, for the other brands.
        """
        masked_items = {}
        for name, values in self.get_numeric_columns().items():
            if ((values == 0) | (values == 1)).all():
                continue
            item_labels = find_own_price_items(self.rows, self.columns, values, self.row_pairs)
            if get_item_mask(self.rows, item_labels).mean() > _MAX_OWN_PRICE_FRACTION:
                self.drop_columns({name: "it is a copy or a multiple of the price"})
            elif item_labels and name not in self.include:
                masked_items[name] = item_labels
                self._mask_items(name, item_labels, "is the own price of")
        return masked_items

    def mask_line_prices(
        self, own_items_by_column: Mapping[str, ItemLabels]
    ) -> dict[str, ItemLabels]:
        """Mask each own-price column for the rest of its product line, and return those items.

        Prices within a line are nearly collinear, so one has little variation given another.
        """
        masked_items = {}
        for name, own_price_items in own_items_by_column.items():
            values = self.rows[name].to_numpy(float)
            if line_items := find_correlated_products(
                self.rows, self.columns, values, self.row_pairs, own_price_items
            ):
                masked_items[name] = line_items
                self._mask_items(name, line_items, "moves in one line with the price of")
        return masked_items

    def find_promotions(self) -> list[str]:
        """Return the candidates that mark promotions, and drop those that only mark a discount.

        Also add cautions for unflagged deep discounts, and for other columns named as discounts.
        """
        discount = 1 - self.price / infer_regular_prices(self.rows, self.columns).to_numpy(float)
        flags = {
            name: is_active
            for name in self.candidates
            if (is_active := self._get_event_mask(name)) is not None
            and is_promotion_indicator(is_active, discount)
        }
        for name in [name for name in flags if self.rows[name].nunique() <= 2]:
            if name not in self.include and is_discount_indicator(
                name, flags, discount, self.units, self.price, self.row_pairs
            ):
                self.drop_columns({name: "it only says that the price is below the regular price"})
                del flags[name]
        deep_count = (discount > DEEP_DISCOUNT).sum()
        if not flags and deep_count > _MAX_UNFLAGGED_DISCOUNT_FRACTION * len(discount):
            reason = (
                f"Prices are over {DEEP_DISCOUNT:.0%} below the regular price in "
                f"{format_count(deep_count, 'row')}, but no column marks promotions. "
                "The elasticity then includes the effect of any advertising."
            )
            self.notes.add_note("caution", self.columns.price, reason, deep_count)
        for name in self.get_numeric_columns():
            if "discount" in parse_header(name) and name not in flags:
                reason = (
                    f'"{name}" is context. If it comes off "{self.columns.price}", '
                    "name the price paid."
                )
                self.notes.add_note("caution", name, reason)
        return list(flags)

    def infer_forecast_rule(self, name: str) -> ForecastRule:
        """Return "reset" for a transient event, "advance" for a counter, and otherwise "carry"."""
        is_active, row_pairs = self._get_event_mask(name), self.row_pairs
        if is_active is not None and (
            compute_true_fraction(
                is_active[row_pairs.later][is_active[row_pairs.earlier]], min_count=1
            )
            < _MAX_TRANSIENT_PERSISTENCE
        ):
            return "reset"
        return "advance" if _has_constant_increment(self.rows[name], row_pairs) else "carry"

    def _mask_items(self, name: str, item_labels: ItemLabels, relation: str) -> None:
        """Set column `name` to NaN for `item_labels`, with a note that states the `relation`."""
        item_mask = get_item_mask(self.rows, item_labels)
        self.rows = self.rows.assign(**{name: self.rows[name].mask(item_mask)})
        reason = (
            f'"{name}" {relation} {format_quoted_list(*item_labels.values(), max_count=3)}, '
            f"and is blanked in those {format_count(item_mask.sum(), 'row')}."
        )
        self.notes.add_note("column set aside", name, reason, item_mask.sum())

    def _get_event_mask(self, name: str) -> BoolArray | None:
        """Return the column's active mask if it is often false and varies within items, or None."""
        is_active = get_active_mask(self.rows[name])
        is_varying = (is_active[self.row_pairs.later] != is_active[self.row_pairs.earlier]).any()
        return is_active if is_varying and is_active.mean() < _MAX_ACTIVE_FRACTION else None


def _has_constant_increment(
    column: pd.Series, row_pairs: ConsecutiveRowPairs, *, min_match_fraction: float = 0.8
) -> bool:
    """Return whether `column` changes by the same nonzero amount each period, as an age does.

    Over `min_match_fraction` of the changes must equal their median; the rest allows for gaps.
    """
    if not is_float_dtype(column) or not len(row_pairs.later):
        return False
    changes = row_pairs.compute_difference(column.to_numpy(float))
    return bool(
        (median_change := np.median(changes)) != 0
        and compute_true_fraction(np.isclose(changes, median_change)) > min_match_fraction
    )
