"""The per-row inputs of a decision other than the context."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sepfit import InputError
from sepfit.core.arrays import FloatArray
from sepfit.core.validation import check_row_values


@dataclass(frozen=True, kw_only=True)
class Terms:
    """The costs, price bounds and labels of the rows of a decision.

    Every field is optional, and holds one value per row or a scalar for all rows.

    Attributes
    ----------
    item : array_like, optional
        Item labels. `adaptive` learns an effect for each item.
    period : array_like, optional
        Period labels, by which the growth policies count time.
    cost : array_like, optional
        The unit cost, by default 0. A policy maximizes `(price - cost) * demand`.
    min_price, max_price : array_like, optional
        Price bounds, which apply in addition to the policy's `price_range`.
    reference_price : array_like, optional
        The item's regular price. `adaptive` divides prices by it to share one curve among items.
    volume : array_like, optional
        The baseline volume, if demand is given relative to one. `adaptive` uses it to model the
        noise variance.
    previous_price : array_like, optional
        The price from which `Guarded` measures `max_step`.
    price_unit : array_like, optional
        The currency value of a price of 1, for the price ladder of `Guarded`.
    """

    item: ArrayLike | None = None
    period: ArrayLike | None = None
    cost: ArrayLike | None = None
    min_price: ArrayLike | None = None
    max_price: ArrayLike | None = None
    reference_price: ArrayLike | None = None
    volume: ArrayLike | None = None
    previous_price: ArrayLike | None = None
    price_unit: ArrayLike | None = None

    def __getitem__(self, rows: slice) -> Terms:
        arrays = {
            name: np.asarray(value) for name, value in vars(self).items() if value is not None
        }
        return Terms(
            **{name: array[rows] if array.ndim else array for name, array in arrays.items()}
        )

    def get_values(self, name: str, n_rows: int, default: float) -> FloatArray:
        """Return a numeric field, broadcast to one value per row.

        Parameters
        ----------
        name : str
            The name of the field.
        n_rows : int
            The number of rows.
        default : float
            The value to use if the field is None.

        Returns
        -------
        ndarray of shape (n_rows,)
            A new array of floats.

        Raises
        ------
        InputError
            If the field has a wrong shape, or values that are not finite numbers.
        """
        if (value := getattr(self, name)) is None:
            (filled := np.empty(n_rows)).fill(default)  # 3 times as fast as np.full
            return filled
        return check_row_values(value, n_rows, name)

    def get_positive_values(self, name: str, n_rows: int) -> FloatArray:
        """Return a positive numeric field, broadcast to one value per row.

        Parameters
        ----------
        name : str
            The name of the field.
        n_rows : int
            The number of rows.

        Returns
        -------
        ndarray of shape (n_rows,)
            The values, or ones if the field is None.

        Raises
        ------
        InputError
            If the field has a wrong shape, or values that are not finite and positive.
        """
        values = self.get_values(name, n_rows, 1.0)
        if getattr(self, name) is not None and np.count_nonzero(values <= 0):
            raise InputError(f"{name} must be above zero, but is not in row {values.argmin()}.")
        return values

    def get_labels(self, name: str, n_rows: int) -> NDArray[Any]:
        """Return a label field, broadcast to one label per row.

        Parameters
        ----------
        name : str
            The name of the field.
        n_rows : int
            The number of rows.

        Returns
        -------
        ndarray of shape (n_rows,)
            The labels, or zeros if the field is None. Labels without a numeric dtype become
            strings.

        Raises
        ------
        InputError
            If the field has a wrong shape or missing values.
        """
        if (value := getattr(self, name)) is None:
            return np.zeros(n_rows, np.int64)
        labels = np.full(n_rows, value) if np.ndim(value) == 0 else np.asarray(value)
        if labels.shape != (n_rows,):
            raise InputError(f"{name} must have the shape {(n_rows,)}, not {labels.shape}.")
        if labels.dtype.kind not in "iuU" and not all(map(_is_present, labels)):
            raise InputError(f"{name} has missing values.")
        return labels if labels.dtype.kind in "iufU" else labels.astype(str)

    def get_bounds(
        self, n_rows: int, price_range: tuple[float, float]
    ) -> tuple[FloatArray, FloatArray]:
        """Return the intersection of each row's price bounds with `price_range`.

        Parameters
        ----------
        n_rows : int
            The number of rows.
        price_range : tuple of float
            The policy's lowest and highest price.

        Returns
        -------
        low : ndarray of shape (n_rows,)
            Each row's lowest permitted price.
        high : ndarray of shape (n_rows,)
            Each row's highest permitted price.

        Raises
        ------
        InputError
            If `min_price` or `max_price` is invalid, or a row's intersection is empty.
        """
        range_low, range_high = price_range
        low = self.get_values("min_price", n_rows, range_low)
        high = self.get_values("max_price", n_rows, range_high)
        if self.min_price is None and self.max_price is None:
            return low, high
        low, high = np.maximum(low, range_low), np.minimum(high, range_high)
        if np.count_nonzero(low > high):
            raise InputError(
                f"No price in row {np.argmax(low > high)} lies both within its min_price and "
                f"max_price and within the price range {price_range}."
            )
        return low, high


def _is_present(label: Any) -> bool:
    """Return whether `label` is not None, NaN, NaT or `pandas.NA`, without importing pandas."""
    return (
        label is not None
        and isinstance(is_equal := label == label, bool | np.bool_)
        and bool(is_equal)
    )


NO_TERMS = Terms()
