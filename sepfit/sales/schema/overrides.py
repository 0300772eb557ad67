"""User overrides of the automatic feature selection."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

from sepfit.core.errors import InputError, format_quoted_list
from sepfit.core.headers import normalize_header, require_column
from sepfit.sales.notes import NoteLog
from sepfit.sales.recipe import ColumnKind, ColumnRoles, FeatureSpec


@dataclass(frozen=True)
class FeatureOverrides:
    """The columns that the user includes in X, excludes from it, or assigns an estimator role.

    After `resolve_names`, `include` also contains the columns with an estimator role.
    """

    include: list[str]
    exclude: list[str]
    segment: str | None
    instruments: list[str]
    store: str | None
    category: str | None
    holidays: str | None
    family: str | None
    competitor_prices: list[str]

    def resolve_names(self, columns: Sequence[str]) -> Self:
        """Return a copy with every name matched to `columns`; raise `InputError` on a conflict."""
        segment = self.segment and require_column(self.segment, columns, "--segment")
        store = self.store and require_column(self.store, columns, "--store")
        category = self.category and require_column(self.category, columns, "--category")
        family = self.family and require_column(self.family, columns, "--family")
        competitor_prices = [
            require_column(name, columns, "--competitor-price") for name in self.competitor_prices
        ]
        instruments = [require_column(name, columns, "--instrument") for name in self.instruments]
        include = [require_column(name, columns, "--include") for name in self.include]
        resolved = replace(
            self,
            include=[
                *include,
                *instruments,
                *competitor_prices,
                *filter(None, [segment, store, category, family]),
            ],
            exclude=[require_column(name, columns, "--exclude") for name in self.exclude],
            segment=segment,
            instruments=instruments,
            store=store,
            category=category,
            family=family,
            competitor_prices=competitor_prices,
        )
        if conflicts := sorted(set(resolved.include) & set(resolved.exclude)):
            raise InputError(
                f"{format_quoted_list(conflicts)} cannot be both included and excluded."
            )
        return resolved


def filter_context_columns(
    kinds: Mapping[str, ColumnKind],
    columns: ColumnRoles,
    overrides: FeatureOverrides,
    line_columns: Collection[str],
    notes: NoteLog,
) -> dict[str, ColumnKind]:
    """Return the kinds of the columns that are eligible as context, before leakage screening."""
    if columns.units in overrides.include:
        raise InputError(
            f'"{columns.units}" is the target of the model, so it cannot be included (--include).'
        )
    # These roles do not affect demand directly, so they are context only if explicitly included.
    role_columns = [
        columns.cost,
        columns.regular_price,
        columns.stock,
        columns.revenue,
        columns.year,
    ]
    eligible_kinds: dict[str, ColumnKind] = {
        **kinds,
        **{name: "number" for name in role_columns if name and name in overrides.include},
    }
    for name in kinds:
        if name in overrides.exclude or (name in line_columns and name not in overrides.include):
            del eligible_kinds[name]
            notes.record_dropped_column(
                name,
                "it was excluded"
                if name in overrides.exclude
                else "it describes single lines, not periods",
            )
    return eligible_kinds


def apply_overrides(
    features: FeatureSpec, kinds: Mapping[str, ColumnKind], overrides: FeatureOverrides
) -> FeatureSpec:
    """Return `features` with the inclusions, exclusions and roles of `overrides` applied."""
    context = {name: kinds[name] for name in overrides.include if name in kinds} | features.context
    selected = [
        name for name in sorted(context, key=normalize_header) if name not in overrides.exclude
    ]
    non_instruments = set(selected) - set(overrides.instruments)
    for name in overrides.competitor_prices:
        if context.get(name) != "number":
            raise InputError(
                f"`competitor_price` (--competitor-price) must name a column of prices without "
                f'another role, but "{name}" is not one.'
            )
    competitor_prices = overrides.competitor_prices or features.competitor_prices
    price_columns = dict.fromkeys([*features.context_price_columns, *competitor_prices])
    return replace(
        features,
        segment=overrides.segment or features.segment,
        instruments=overrides.instruments or features.instruments,
        store=overrides.store or features.store,
        category=overrides.category or features.category,
        holidays=overrides.holidays or features.holidays,
        family=overrides.family or features.family,
        competitor_prices=[name for name in competitor_prices if name in non_instruments],
        context={name: context[name] for name in selected},
        forecast_rules={name: features.forecast_rules.get(name, "carry") for name in selected},
        own_price_items={
            name: items for name, items in features.own_price_items.items() if name in selected
        },
        line_price_items={
            name: items for name, items in features.line_price_items.items() if name in selected
        },
        context_price_columns=[name for name in price_columns if name in non_instruments],
        promotions=[name for name in features.promotions if name in non_instruments],
    )
