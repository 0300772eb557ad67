"""The `prior` parameter: elasticities from outside the data, with their standard errors."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import special

from sepfit.core.arrays import FloatArray, IntArray
from sepfit.core.errors import InputError, format_quoted_list
from sepfit.core.grouping import is_functionally_dependent
from sepfit.core.headers import normalize_header
from sepfit.core.labels import factorize_labels, get_active_mask, look_up_labels
from sepfit.model.context.encoding import convert_to_floats
from sepfit.model.price.shrinkage.hierarchy import Partition

_INTERVAL_COLUMNS = ["elasticity_lower", "elasticity_upper"]  # the bounds of a 95% interval
# A table of results is a valid prior, so columns with these prefixes are never keys. The other
# result columns are keys only if the training data has them too.
_RESULT_PREFIXES = ("elasticity", "promotion_elasticity", "standard_error", "identified")
_OTHER_RESULT_COLUMNS = ["own_data_weight", "unidentified_cause", "item_count", "segment"]


@dataclass(frozen=True)
class NodeEvidence:
    """Observations of the regular steepness of one level's groups; level -1 is the root."""

    level: int
    precision: FloatArray
    steepness: FloatArray


@dataclass(frozen=True)
class UserPrior:
    """A validated `prior`: `keys` has the columns that select items, one row per elasticity."""

    keys: pd.DataFrame
    elasticity: FloatArray
    standard_error: FloatArray

    @classmethod
    def from_argument(
        cls, prior: Any, frame: pd.DataFrame, item_columns: list[str], price_column: str
    ) -> Self:
        """Validate `prior`, a pair or a table, against the columns of the training `frame`."""
        if isinstance(prior, tuple | list) and len(prior) == 2:
            prior = pd.DataFrame([prior], columns=["elasticity", "standard_error"])
        if not isinstance(prior, pd.DataFrame) or prior.empty or "elasticity" not in prior.columns:
            raise InputError(
                'prior must be (elasticity, standard_error), or a table with an "elasticity" '
                "column and at least one row."
            )
        column_by_header = {normalize_header(name): name for name in frame.columns}
        table = prior.rename(
            columns=lambda name: column_by_header.get(normalize_header(str(name)), str(name))
        ).dropna(how="all")
        if "identified" in table.columns:
            table = table[get_active_mask(table["identified"])]
        if table.empty:
            raise InputError('prior has no entry to use: each is blank, or has "identified" false.')
        if "standard_error" in table.columns:
            standard_error = convert_to_floats(table["standard_error"])
        elif set(_INTERVAL_COLUMNS) <= set(table.columns):
            lower, upper = (convert_to_floats(table[name]) for name in _INTERVAL_COLUMNS)
            standard_error = (upper - lower) / (2 * special.ndtri(0.975))
        else:
            raise InputError(
                'prior needs a "standard_error" column, or '
                f"{format_quoted_list(_INTERVAL_COLUMNS)}."
            )
        elasticity = convert_to_floats(table["elasticity"])
        if not (is_valid := (elasticity <= 0) & (standard_error > 0)).all():
            row = int(np.argmin(is_valid))
            raise InputError(
                "prior needs elasticities at or below zero and standard errors above zero, but "
                f"an entry has {elasticity[row]:g} and {standard_error[row]:g}."
            )

        keys = [
            name
            for name in table.columns
            if not name.startswith(_RESULT_PREFIXES)
            and name != price_column
            and (name in frame.columns or name not in _OTHER_RESULT_COLUMNS)
        ]
        if invalid_keys := [
            name
            for name in keys
            if name not in frame.columns or not is_functionally_dependent(frame, name, item_columns)
        ]:
            raise InputError(
                f"prior has {format_quoted_list(invalid_keys)}, which must be item columns or "
                "attributes of the items. The item columns are "
                f"{format_quoted_list(item_columns) or 'none'}."
            )
        if table[keys].isna().any(axis=None):
            raise InputError(
                f"prior has blank cells in {format_quoted_list(keys)}. Every entry needs the same "
                "keys."
            )
        return cls(table[keys], elasticity, standard_error)

    def build_evidence(self, cell_table: pd.DataFrame, levels: Sequence[Partition]) -> NodeEvidence:
        """Attach each elasticity to the coarsest level whose groups the keys do not split.

        `cell_table` has one row per cell. Groups that match the same entry divide its precision
        equally.
        """
        cell_entries = self._match_cells(cell_table)
        level_codes = [np.zeros_like(cell_entries), *(level.codes for level in levels)]
        index, groups = next(
            (index, groups)
            for index, groups in enumerate(level_codes)
            if (pd.Series(cell_entries).groupby(groups).nunique() == 1).all()
        )
        group_entries = np.empty(groups.max() + 1, np.int64)
        group_entries[groups] = cell_entries
        match_count = np.bincount(group_entries[group_entries >= 0], minlength=len(self.elasticity))
        precision = (group_entries >= 0) / (self.standard_error**2 * match_count)[group_entries]
        return NodeEvidence(index - 1, precision, -self.elasticity[group_entries])

    def _match_cells(self, cell_table: pd.DataFrame) -> IntArray:
        """Return the index of the entry that matches each cell, or -1."""
        if self.keys.columns.empty:
            if len(self.keys) > 1:
                raise InputError(
                    f"prior has {len(self.keys)} entries but no column that selects items. Add an "
                    "item or attribute column, or pass one entry."
                )
            return np.zeros(len(cell_table), np.int64)
        codes, labels = factorize_labels(self.keys)
        if len(labels) < len(codes):
            raise InputError(
                f'prior has "{labels[np.bincount(codes).argmax()]}" more than once. Keep one entry '
                "per key."
            )
        cell_entries = look_up_labels(cell_table[self.keys.columns], labels)
        if len(unmatched := np.setdiff1d(codes, cell_entries)):
            raise InputError(
                f"prior has {format_quoted_list(labels[k] for k in unmatched)} in "
                f"{format_quoted_list(self.keys.columns)}, which the sales do not. Correct or "
                "remove those entries."
            )
        return cell_entries
