"""The model of substitution between the items of a shelf.

A shelf is the items of one category in one store and period. An item's substitutes are the items of
its shelf outside its product line. They are nested in several ways: all together, by each shared
attribute, and by closeness in price. If an item's price effect changes by d, the effect of a
substitute changes by `-strength * diversion_weight * d` for each nesting in which they are similar.
That is a cross-nested logit, linearized at the current prices.
"""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from sepfit.core.arrays import FloatArray, IntArray
from sepfit.core.grouping import compute_group_codes, factorize_pairs
from sepfit.model.cross.nests import Nesting, SubstituteGroups

# The mean and the variance of the diversion under its prior: zero with probability one half, and
# otherwise uniform on (0, 1]. Negative diversion is excluded, because it is indistinguishable from
# prices that fall when demand peaks.
PRIOR_MEAN, PRIOR_VARIANCE = 1 / 4, 5 / 48


@dataclass(frozen=True)
class Substitution:
    """The estimated product lines and diversion.

    `line`, `size` and `substitute_total_size` have one entry for each training item, followed by
    one for unseen items. The nestings are the shelf, each of `attributes`, and then closeness in
    price unless `price_bandwidth` is None.

    Attributes
    ----------
    line : list of int
        The code of the item's product line.
    size : ndarray of shape (n_items + 1,)
        The item's usual revenue or, if that fits better, its usual units, their root, or 1.
    substitute_total_size : ndarray of shape (n_items + 1,)
        The total size of the item's substitutes in its last training period.
    failure_reason : str or None
        Why the diversion could not be estimated, in which case it is 0.
    diversion : float
        The fraction of an item's extra sales that its substitutes lose, at `strength`.
    diversion_lower, diversion_upper : float
        The bounds of the 95% interval of `diversion`.
    data_weight : float
        The fraction of the prior variance of `diversion` that the data removes.
    attributes : list of str
        The columns whose values form nests.
    price_bandwidth : float or None
        The distance between the centers of the nests of similar prices, in log price.
    uses_recent_size : bool
        Whether a row's size is its recent revenue, which follows a life cycle, instead of `size`.
    strength : ndarray of shape (n_nestings,)
        The coefficient of each nesting.
    strength_error : ndarray of shape (n_nestings,)
        The posterior mean of `strength` minus `strength`, which is a median.
    strength_covariance : ndarray of shape (n_nestings, n_nestings)
        The posterior covariance of `strength`.
    nesting_diversion : ndarray of shape (n_nestings,)
        The part of `diversion` that is due to each nesting.
    lift_diversion_ratio : float
        The diversion of the lift of a feature or display, relative to that of a price effect.
    overlap : float
        The share of the shelf's cross effect that f includes, in [-1, 0]. It is 0 unless the model
        was loaded from format 1, as a fit removes that share from f.
    """

    line: list[int] = field(repr=False)
    size: FloatArray = field(repr=False)
    substitute_total_size: FloatArray = field(repr=False)
    failure_reason: str | None = None
    diversion: float = 0.0
    diversion_lower: float = 0.0
    diversion_upper: float = 0.0
    data_weight: float = 0.0
    attributes: list[str] = field(default_factory=list)
    price_bandwidth: float | None = None
    uses_recent_size: bool = False
    strength: FloatArray = field(default_factory=lambda: np.zeros(1))
    strength_error: FloatArray = field(default_factory=lambda: np.zeros(1))
    strength_covariance: FloatArray = field(default_factory=lambda: np.zeros((1, 1)), repr=False)
    nesting_diversion: FloatArray = field(default_factory=lambda: np.zeros(1))
    lift_diversion_ratio: float = 0.0
    overlap: float = 0.0

    def get_diversion_moments(self) -> tuple[float, float]:
        """Return the approximate mean and variance of the diversion.

        Returns
        -------
        tuple of float
            The moments of the posterior or, if there is a `failure_reason`, of the prior.
        """
        mean = (
            PRIOR_MEAN if self.failure_reason else self.diversion + float(self.strength_error.sum())
        )
        return mean, (1 - self.data_weight) * PRIOR_VARIANCE

    def build_groups(
        self,
        frame: pd.DataFrame,
        shelves: IntArray,
        items: IntArray,
        usual_price: FloatArray,
        exposure: FloatArray,
    ) -> SubstituteGroups:
        """Group rows by shelf, product line and similarity.

        Parameters
        ----------
        frame : DataFrame
            The rows, with the columns `attributes`. A missing value is similar to no other.
        shelves : ndarray of int, shape (n_rows,)
            Each row's shelf code.
        items : ndarray of int, shape (n_rows,)
            Each row's item index, or -1 for an unseen item, which forms its own line.
        usual_price, exposure : ndarray of shape (n_rows,)
            Each row's usual price and recent volume.

        Returns
        -------
        SubstituteGroups
            Each row's shelf, line, size and nests.
        """
        unique_codes = -1 - np.arange(len(items))
        lines = factorize_pairs(
            shelves, np.where(items >= 0, np.array(self.line)[items], unique_codes)
        )
        nestings = [Nesting.from_codes(shelves, lines)]
        for name in self.attributes:
            codes = np.where(frame[name].isna(), unique_codes, compute_group_codes(frame, [name]))
            nestings.append(Nesting.from_codes(factorize_pairs(shelves, codes), lines))
        if self.price_bandwidth:
            position = np.log(usual_price) / self.price_bandwidth
            nestings.append(Nesting.from_positions(shelves, position, lines))
        return SubstituteGroups(
            shelves, lines, self.get_sizes(items, usual_price, exposure), nestings
        )

    def get_sizes(
        self, items: IntArray, usual_price: FloatArray, exposure: FloatArray
    ) -> FloatArray:
        """Return the size of each row.

        Parameters
        ----------
        items : ndarray of int, shape (n_rows,)
            Each row's item index, or -1 for an unseen item.
        usual_price, exposure : ndarray of shape (n_rows,)
            Each row's usual price and recent volume.

        Returns
        -------
        ndarray of shape (n_rows,)
            The recent revenue if `uses_recent_size`, and otherwise the item's `size`.
        """
        return usual_price * exposure if self.uses_recent_size else self.size[items]
