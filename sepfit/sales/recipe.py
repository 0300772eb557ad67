"""The choices made in reading a sales file, stored so that other files are read identically."""

from dataclasses import dataclass, field
from typing import Literal

from sepfit.core.calendar import Calendar

ColumnKind = Literal["number", "flag", "date", "text"]
ForecastRule = Literal["carry", "reset", "advance"]
AdjustmentKind = Literal[
    "bundle size", "fraction", "percentage", "amount per unit", "amount per row"
]
ItemLabels = dict[str, list[str]]  # The name of one item column, mapped to some of its labels.


@dataclass(frozen=True)
class ColumnRoles:
    """The name of the column for each role; None for a role that the file lacks.

    Attributes
    ----------
    derived
        The name of the price or units column, if the file lacks it. Its values are derived from
        `revenue`. Without it, each row is one unit, and the price is the adjusted regular price.
    blank_is_regular
        Whether a blank price means the regular price, because only promotional prices are given.
    year, month
        The columns that complete a `time` column of week, month or day numbers.
    is_quarterly
        Whether the numbers in `time` are quarters of `year`.
    line_type, status
        The columns whose labels mark returns, and canceled sales.
    price_adjustments
        The columns by which the stated price is converted to the price paid for one unit: a bundle
        size or a discount, each with its kind.
    """

    price: str
    units: str
    derived: list[str]
    blank_is_regular: bool
    revenue: str | None
    time: str | None
    year: str | None
    month: str | None
    item: list[str]
    cost: str | None
    regular_price: str | None
    stock: str | None
    line_type: str | None
    status: str | None
    is_quarterly: bool
    price_adjustments: dict[str, AdjustmentKind]

    @property
    def keys(self) -> list[str]:
        """The columns that identify a row, in sort order."""
        return [self.time, *self.item] if self.time else self.item

    @property
    def names(self) -> list[str]:
        """The names of all columns that have a role."""
        amounts = [self.price, self.units, self.revenue, self.cost, self.regular_price, self.stock]
        others = [self.year, self.month, self.line_type, self.status, *self.price_adjustments]
        return [*self.keys, *filter(None, [*amounts, *others])]


@dataclass(frozen=True)
class Notation:
    """The worksheet, decimal mark and date order to use where the file is ambiguous."""

    sheet: str | None
    decimal: str | None
    dayfirst: bool | None


@dataclass(frozen=True)
class Redenomination:
    """A change of currency: before the period `start`, `columns` are divided by `factor`.

    `start` is a period number, or for dates the microseconds since 1970.
    """

    start: float
    factor: float
    columns: list[str]


@dataclass(frozen=True)
class RowLayout:
    """The granularity of the file's rows, and their aggregation to one per item and period.

    Attributes
    ----------
    has_receipts
        Whether the rows are receipt lines.
    period
        "day", "week" or "month" if rows are aggregated to that period; None if times are unchanged.
    calendar
        The spacing of the periods; None if there is no time column or only one period.
    omits_zeros
        Whether a missing row means zero units sold.
    cost_is_total
        Whether the cost column holds the total for the row's units instead of the unit cost.
    gap_price
        The price of a row that is added for a period without a sale: the item's "last" price, or
        one "imputed" from other stores and the frequency of discounts.
    total_items
        The labels whose rows add up other items, and are dropped.
    redenomination
        The change of currency that is undone, if any.
    """

    has_receipts: bool
    period: str | None
    calendar: Calendar | None
    omits_zeros: bool
    cost_is_total: bool
    gap_price: Literal["last", "imputed"] = "imputed"
    total_items: ItemLabels = field(default_factory=dict)
    redenomination: Redenomination | None = None


@dataclass(frozen=True)
class FeatureSpec:
    """The specification of the columns of X other than the price, time and item.

    Attributes
    ----------
    context
        The kind of each file column that is used as a covariate.
    forecast_rules
        The projection of each context column to the next period: "carry" keeps the last value,
        "reset" sets the inactive value, and "advance" adds the per-period increment.
    own_price_items, line_price_items
        For each column that duplicates the price of some items: those items, and the other items
        of their product line. The column is masked for both sets.
    context_price_columns
        The context columns that hold prices.
    promotions
        The context columns that indicate promotions.
    calendar
        The names of the calendar features.
    log_offset
        The constant added to units before the log transform.
    segment, instruments, store, category, family
        The columns for these parameters of the estimator. They are set only by the user.
    holidays
        The code of the country whose public holidays are features. It is set only by the user.
    competitor_prices
        The context columns with a competitor's price for the row's item.
    """

    context: dict[str, ColumnKind]
    forecast_rules: dict[str, ForecastRule]
    own_price_items: dict[str, ItemLabels]
    line_price_items: dict[str, ItemLabels]
    context_price_columns: list[str]
    promotions: list[str]
    calendar: list[str]
    log_offset: float
    segment: str | None = None
    instruments: list[str] = field(default_factory=list)
    store: str | None = None
    category: str | None = None
    holidays: str | None = None
    family: str | None = None
    competitor_prices: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Recipe:
    """All choices that determine how a sales file is read.

    `products` holds the joined table of product attributes as lists of strings, or is None.
    """

    columns: ColumnRoles
    notation: Notation
    layout: RowLayout
    features: FeatureSpec
    products: dict[str, list[str]] | None
