"""The nested and crossed groupings of rows whose steepness may differ."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
import pandas as pd
from sklearn.cluster import KMeans

from sepfit.core.arrays import FloatArray, IntArray
from sepfit.core.errors import InputError
from sepfit.core.grouping import compute_group_codes, is_functionally_dependent
from sepfit.core.labels import factorize_labels
from sepfit.core.parallel import map_tasks
from sepfit.model.context.encoding import Context
from sepfit.model.price.pooling import Grouping, GroupingKind, select_keys
from sepfit.model.rows import Roles

# The candidates for `n_segments="auto"`. Each needs this many distinct item profiles per cluster.
_CLUSTER_COUNTS, _MIN_ITEMS_PER_CLUSTER = (2, 3, 5, 8, 13), 4
# A column with fewer products or cells per distinct value identifies them instead of grouping them.
_MIN_MEAN_GROUP_SIZE = 2
# A categorical column with more levels is omitted from the K-Means profiles, to bound their width.
_MAX_DUMMY_COUNT = 30


@dataclass(frozen=True)
class Partition:
    """A `grouping`, and the group index of each row of the table from which it was built."""

    grouping: Grouping
    codes: IntArray

    @classmethod
    def build(cls, table: pd.DataFrame, kind: GroupingKind, columns: list[str]) -> Self:
        """Return the partition of `table` with one group per distinct key in `columns`."""
        codes, labels = factorize_labels(select_keys(table, kind, columns))
        return cls(Grouping(kind, columns, labels, list(range(len(labels)))), codes)

    @property
    def group_count(self) -> int:
        return int(self.codes.max()) + 1


@dataclass(frozen=True)
class Hierarchy:
    """The cells of the hierarchical model, and the groupings available for them.

    A cell is an item or, if `segment` varies within items, an item in one segment.

    Attributes
    ----------
    cells : (rows,)
        Each training row's cell index.
    cell_table
        The first training row of each cell.
    roles
        The roles of the columns.
    required_attributes
        The product attributes that are always a level.
    candidate_attributes
        The product attributes that become a level if they raise the marginal likelihood.
    crossed_partitions
        For each level that is not nested in the others, its candidate partitions of the cells.
    """

    cells: IntArray
    cell_table: pd.DataFrame
    roles: Roles
    required_attributes: list[str]
    candidate_attributes: list[str]
    crossed_partitions: list[list[Partition]]

    @classmethod
    def build(
        cls,
        frame: pd.DataFrame,
        roles: Roles,
        context: Context,
        prior_keys: Sequence[str],
        n_segments: int | str,
        seed: int,
    ) -> Self:
        """Find the cells and their groupings; an attribute in `prior_keys` is always a level."""
        if n_segments != "auto" and not (
            isinstance(n_segments, int | np.integer) and n_segments >= 1
        ):
            raise InputError(
                'n_segments (--n-segments) must be "auto" or an integer of at least 1, not '
                f"{n_segments!r}."
            )
        keys = list(dict.fromkeys([*roles.item, *filter(None, [roles.segment])]))
        cells = factorize_labels(frame[keys])[0] if keys else np.zeros(len(frame), np.int64)
        cell_table = frame[~pd.Index(cells).duplicated()]

        product_count = compute_group_codes(cell_table, roles.product).max() + 1
        attributes = [
            name
            for name in roles.select_context(cell_table).columns
            if name != roles.segment
            and 1 < cell_table[name].nunique() <= product_count / _MIN_MEAN_GROUP_SIZE
            and is_functionally_dependent(frame, name, roles.product)
        ]
        required = [
            name for name in attributes if name in [*roles.category, roles.family, *prior_keys]
        ]
        stores = [
            Partition.build(cell_table, "item column", [name])
            for name in roles.store
            if name in roles.item
        ]
        crossed = [[store] for store in stores if 1 < store.group_count < len(cell_table)]
        if roles.segment is None and len(cell_table) > 1:
            items = Partition.build(cell_table, "segment", roles.item)
            crossed += filter(None, [_cluster_items(items, cells, context, n_segments, seed)])
        candidates = [name for name in attributes if name not in required]
        return cls(cells, cell_table, roles, required, candidates, crossed)

    @property
    def attributes(self) -> list[str]:
        """All the product attributes that group products."""
        return [*self.required_attributes, *self.candidate_attributes]

    def build_levels(self, attributes: Sequence[str] = ()) -> list[Partition]:
        """Return the nested partitions of the cells: segment, attributes, product and item."""
        roles, table = self.roles, self.cell_table
        sorted_attributes = sorted(
            [*self.required_attributes, *attributes], key=lambda name: table[name].nunique()
        )
        level_specs: list[tuple[GroupingKind, list[str]]] = [
            ("segment", list(filter(None, [roles.segment]))),
            *(("attribute", [name]) for name in sorted_attributes),
            ("item column", roles.product),
        ]
        levels, columns, group_count = [], list[str](), 1
        for kind, names in level_specs:
            columns = list(dict.fromkeys([*columns, *names]))
            if (
                not names
                or (level := Partition.build(table, kind, columns)).group_count == group_count
            ):
                continue
            if level.group_count < len(table) or kind == "segment":
                levels.append(level)
                group_count = level.group_count
        if len(table) > 1 and roles.item:
            is_split = len(table) > compute_group_codes(table, roles.item).max() + 1
            keys = [*roles.item, *([roles.segment] if is_split and roles.segment else [])]
            levels.append(Partition.build(table, "item", keys))
        return levels


def find_parents(levels: Sequence[Partition]) -> list[IntArray]:
    """Return, for each nested level, the index of each group's parent in the preceding level."""
    parents = []
    for index, level in enumerate(levels):
        parent = np.zeros(level.group_count, np.int64)
        parent[level.codes] = levels[index - 1].codes if index else 0
        parents.append(parent)
    return parents


def _cluster_items(
    items: Partition, cells: IntArray, context: Context, n_segments: int | str, seed: int
) -> list[Partition]:
    """Return a K-Means partition of the item profiles per cluster count (paper, section 1)."""
    profiles = _compute_profiles(cells, context)
    distinct_count = len(np.unique(profiles, axis=0))
    cluster_counts = [k for k in _CLUSTER_COUNTS if k * _MIN_ITEMS_PER_CLUSTER <= distinct_count]
    if n_segments != "auto":
        cluster_counts = [min(int(n_segments), distinct_count)]
    columns, labels = items.grouping.columns, items.grouping.labels
    return [
        Partition(Grouping("segment", columns, labels, groups.tolist()), groups)
        for groups in map_tasks(partial(_run_k_means, profiles, seed), cluster_counts, "Segments")
    ]


def _run_k_means(profiles: FloatArray, seed: int, cluster_count: int) -> IntArray:
    labels = KMeans(cluster_count, n_init=3, random_state=seed).fit_predict(profiles)
    return np.asarray(pd.factorize(labels)[0], np.int64)


def _compute_profiles(items: IntArray, context: Context) -> FloatArray:
    """Return each item's scaled context means, including price and volume, and category shares."""
    by_item = pd.DataFrame(context.numbers).groupby(items)
    means, within_variance = by_item.mean(), by_item.var().mean().fillna(0)
    # Scale by the total standard deviation, which downweights a column that varies mostly within
    # items, such as the season.
    scale = np.sqrt(means.var() + within_variance).clip(1e-12)
    profiles = [((means - means.mean()) / scale).fillna(0).to_numpy()]
    for codes in context.codes.T:
        if codes.max() <= min(_MAX_DUMMY_COUNT, len(means) / _MIN_MEAN_GROUP_SIZE):
            counts = np.zeros((len(means), int(codes.max()) + 1))
            np.add.at(counts, (items, codes), 1)
            profiles.append(counts / counts.sum(axis=1, keepdims=True) * np.sqrt(2))
    return np.hstack(profiles)
