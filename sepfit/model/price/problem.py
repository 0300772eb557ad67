"""The training data, converted to the inputs of a `Solver` under either link."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from sepfit.core.arrays import BoolArray, FloatArray, IntArray
from sepfit.core.grouping import compute_group_codes
from sepfit.model import weighted
from sepfit.model.context.encoding import Context, convert_to_floats
from sepfit.model.links import IDENTITY, LOG, Link
from sepfit.model.price.curve import choose_knots
from sepfit.model.price.identification import detect_capped_items
from sepfit.model.price.promotions import PromotionRule, Promotions, find_promotions
from sepfit.model.price.shrinkage.hierarchy import Hierarchy, Partition
from sepfit.model.price.shrinkage.user_prior import UserPrior
from sepfit.model.price.solver import NEGLIGIBLE_WEIGHT, Solver
from sepfit.model.price.state_space.controls import (
    build_controls,
    build_instruments,
    find_shelf_price_indices,
    standardize_column,
)
from sepfit.model.price.state_space.design import PriceDesign
from sepfit.model.price.state_space.filtering import Observations
from sepfit.model.price.state_space.panel_index import PanelIndex
from sepfit.model.rows import Roles
from sepfit.model.training import TrainingData

# A kind of promotion with at most this share of all promotions gets the most frequent kind's slope.
_MIN_KIND_SHARE = 0.05
# The minimum knot spacing, as a fraction of an item's reference price. The slope of a narrower
# piece is uninformative about a price change of typical size.
_MIN_PIECE_WIDTH = 0.08
# A price is a data entry error if it differs from the reference price by more than this factor, and
# is further outside the range from this quantile to its complement than that range is wide.
_PRICE_OUTLIER_FACTOR, _PRICE_OUTLIER_QUANTILE = 4, 0.02
# This quantile of the positive units is a robust estimate of their minimum. Fractional units that
# are never zero are nearly continuous, so their resolution is that estimate over this divisor.
_SMALL_SALE_QUANTILE, _CONTINUOUS_RESOLUTION_DIVISOR = 0.05, 10


@dataclass(frozen=True)
class Problem:
    """The link-independent inputs of a fit.

    Row arrays are in the order of `panel`, except those in `frame`, `data` and `hierarchy`.
    `is_ambiguous` marks short-lived prices that could be regular or promotional.
    """

    frame: pd.DataFrame
    roles: Roles
    data: TrainingData
    hierarchy: Hierarchy
    prior: UserPrior | None
    panel: PanelIndex
    items: IntArray
    promotions: Promotions
    promotion_rule: PromotionRule
    is_ambiguous: BoolArray

    @classmethod
    def build(
        cls,
        frame: pd.DataFrame,
        roles: Roles,
        data: TrainingData,
        hierarchy: Hierarchy,
        prior: UserPrior | None,
    ) -> Self:
        """Index the rows as a panel, and classify promotions on deflated prices."""
        items = np.zeros(len(frame), np.int64) if data.items is None else data.items
        shelves = compute_group_codes(frame, [*roles.store, *roles.category])
        panel, rows = PanelIndex.build(items, shelves, data.periods), data.rows
        prices = (rows.price, rows.stated_price, rows.recent_price)
        price, stated_price, recent_price = (
            (values / rows.price_index)[panel.order] for values in prices
        )
        (is_promoted, regular_price), rule, is_ambiguous = find_promotions(
            price,
            stated_price,
            recent_price,
            rows.is_flagged[panel.order],
            panel.series if panel.is_dynamic else None,
            roles.get_period_days(frame),
        )
        promotions = Promotions(is_promoted, regular_price * rows.price_index[panel.order])
        return cls(
            frame,
            roles,
            data,
            hierarchy,
            prior,
            panel,
            items[panel.order],
            promotions,
            rule,
            is_ambiguous,
        )

    def build_solver(self, link: Link, weight: FloatArray) -> Solver:
        """Return a solver with zero coefficients, for `link` and the row weights `weight`."""
        data, order = self.data, self.panel.order
        scale = data.rows.size[order] * self.get_effect_unit(link)
        observations = Observations(
            data.units[order],
            scale,
            np.zeros(len(order)),
            weight,
            np.ones(len(order)),
            self.resolution,
            link is LOG,
        )
        price, regular_price = (
            self._convert_ratio(
                link, np.where(self.is_price_outlier, data.rows.origin_ratio, ratio)
            )
            for ratio in (self._ratio, self._regular_ratio)
        )
        is_promoted, knots = self.promotions.is_promoted, self._convert_ratio(link, self.knots)
        cells = self.hierarchy.cells[order]
        design = PriceDesign(
            price,
            regular_price,
            knots,
            cells,
            self.promotion_kinds[1],
            is_promoted,
            self.panel.series,
            weight,
        )
        is_unflagged_cut = (is_promoted & ~data.rows.is_flagged[order]).astype(np.float64)
        controls = build_controls(self.context, is_unflagged_cut, self.panel, weight)
        if self.panel.is_dynamic and not self.promotion_rule.uses_stated_price:
            # An inferred regular price has measurement error, so this control keeps promoted rows
            # from informing the regular slope.
            controls = np.column_stack(
                [controls, standardize_column(is_promoted * regular_price, weight)]
            )
        instrument_columns = [
            convert_to_floats(self.frame[name])[order] for name in self.roles.instruments
        ]
        instruments = build_instruments(instrument_columns, self.panel, weight)
        products = compute_group_codes(self.hierarchy.cell_table, self.roles.product)[cells]
        return Solver(
            self.panel,
            observations,
            design,
            controls,
            instruments,
            self.hierarchy,
            products,
            self.prior,
        )

    def get_effect_unit(self, link: Link) -> float:
        """Return the effect per unit of exposure that equals 1 in the solver's scaling."""
        if link is LOG:
            return 1.0
        return (
            weighted.compute_mean(np.abs(self.data.units) / self.data.rows.size, self.data.weight)
            or 1.0
        )

    def get_price_unit(self, link: Link) -> float:
        """Return the distance in the link's coordinate that equals 1 in the solver's scaling."""
        if link is LOG:
            return 1.0
        return self.data.rows.origin_ratio if self.knots[0] > 0 else float(np.ptp(self.knots))

    @cached_property
    def context(self) -> Context:
        """The context columns that depend on neither earlier sales nor the shelf's own prices."""
        context = self.data.rows.context[self.panel.order]
        numeric_names = context.names[: context.numbers.shape[1]]
        price_index_mask = find_shelf_price_indices(context.numbers, self._ratio, self.panel)
        excluded = [
            name for name, is_index in zip(numeric_names, price_index_mask, strict=True) if is_index
        ]
        return context.select_columns(
            [name for name in self.roles.select_controls(context.names) if name not in excluded]
        )

    @cached_property
    def weight(self) -> FloatArray:
        """The sample weights, negligible for price outliers, ambiguous cuts and capped items."""
        weight = self.data.weight[self.panel.order]
        is_capped = self.is_item_capped[self.items] & (not self.is_item_capped.all())
        return np.where(
            self.is_price_outlier | self.is_ambiguous | is_capped, NEGLIGIBLE_WEIGHT, weight
        )

    @cached_property
    def is_item_capped(self) -> BoolArray:
        """The mask of items whose units are censored at a maximum."""
        return detect_capped_items(self.data.units[self.panel.order], self._ratio, self.items)

    @cached_property
    def is_price_outlier(self) -> BoolArray:
        """The mask of rows whose price or regular price is probably a data entry error."""
        weight, origin_ratio = self.data.weight[self.panel.order], self.data.rows.origin_ratio
        ratios = self._ratio, self._regular_ratio
        return np.asarray(
            np.any(
                [_detect_price_outliers(ratio, weight, origin_ratio) for ratio in ratios], axis=0
            )
        )

    @cached_property
    def knots(self) -> FloatArray:
        """The knots as relative prices; their range includes each item's latest regular price."""
        is_valid = ~self.is_price_outlier
        is_latest = ~pd.Index(self.items).duplicated(keep="last") & is_valid & self.panel.is_dynamic
        weight = self.data.weight[self.panel.order]
        latest_ratio = np.clip(
            self._regular_ratio[is_latest],
            self._ratio[is_valid].min(),
            self._ratio[is_valid].max(),
        )
        return choose_knots(
            self._ratio[is_valid],
            weight[is_valid],
            latest_ratio,
            _MIN_PIECE_WIDTH * bool(self.roles.item),
        )

    @cached_property
    def promotion_kinds(self) -> tuple[Partition | None, IntArray]:
        """The partition by promotion flags, and each row's kind: its group's rank by frequency."""
        is_promoted = self.promotions.is_promoted
        if not self.roles.promotion:
            return None, np.zeros(len(is_promoted), np.int64)
        flags = self.frame[self.roles.promotion].iloc[self.panel.order]
        partition = Partition.build(flags, "promotion", self.roles.promotion)
        counts = np.bincount(partition.codes, is_promoted * self.weight)
        rank = np.argsort(np.argsort(-counts, kind="stable"))
        rank[counts <= _MIN_KIND_SHARE * counts.sum()] = 0
        return partition, rank[partition.codes]

    @cached_property
    def resolution(self) -> float:
        """The units of one sale: about the smallest positive value, or 0 if any is negative."""
        units, weight = self.data.units, self.data.weight
        if units.min() < 0 or not units.any():
            return 0.0
        small_sale = weighted.compute_quantile(
            units[units > 0], _SMALL_SALE_QUANTILE, weight[units > 0]
        ).item()
        if units.min() == 0:
            return small_sale
        return 1.0 if (units % 1 == 0).all() else small_sale / _CONTINUOUS_RESOLUTION_DIVISOR

    @cached_property
    def _ratio(self) -> FloatArray:
        return self.data.rows.ratio[self.panel.order]

    @cached_property
    def _regular_ratio(self) -> FloatArray:
        return self.promotions.regular_price / self.data.rows.reference_price[self.panel.order]

    def _convert_ratio(self, link: Link, ratio: FloatArray) -> FloatArray:
        """Convert relative prices to the solver's coordinate, which is zero at `origin_ratio`."""
        origin = link.to_coordinate(np.array(self.data.rows.origin_ratio))
        return (link.to_coordinate(ratio) - origin) / self.get_price_unit(link)


def _detect_price_outliers(ratio: FloatArray, weight: FloatArray, origin_ratio: float) -> BoolArray:
    """Return the mask of prices far from both `origin_ratio` and the central quantile range."""
    link = LOG if ratio.min() > 0 else IDENTITY
    low, high = link.to_coordinate(
        weighted.compute_quantile(
            ratio, [_PRICE_OUTLIER_QUANTILE, 1 - _PRICE_OUTLIER_QUANTILE], weight
        )
    )
    coordinate, normalized_ratio = link.to_coordinate(ratio), ratio / (origin_ratio or 1)
    is_rare = (coordinate < 2 * low - high) | (coordinate > 2 * high - low)
    return np.asarray(
        is_rare
        & (
            (normalized_ratio < 1 / _PRICE_OUTLIER_FACTOR)
            | (normalized_ratio > _PRICE_OUTLIER_FACTOR)
        )
    )
