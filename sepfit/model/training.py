"""The training data that all stages of the fit share."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from sepfit.core.arrays import FloatArray, IntArray
from sepfit.core.errors import InputError, format_count
from sepfit.model.context.folds import Folds
from sepfit.model.rows import InputSchema, ModelRows


@dataclass(frozen=True)
class TrainingData:
    """Encoded training rows with their targets, weights and folds.

    Attributes
    ----------
    rows : ModelRows
        The prices, exposures and encoded context.
    units, weight : ndarray of shape (n_rows,)
        The targets and the sample weights.
    periods : ndarray of shape (n_rows,) or None
        Each row's period rank; None without a time column or with a single period.
    items : ndarray of shape (n_rows,) or None
        Each row's item index; None without item columns.
    folds, contiguous_folds : Folds
        Unless `cv` specifies the splits, each of `folds` holds interleaved blocks of periods, and
        each of `contiguous_folds` holds one block.
    """

    rows: ModelRows
    units: FloatArray
    weight: FloatArray
    periods: IntArray | None
    items: IntArray | None
    folds: Folds
    contiguous_folds: Folds

    @classmethod
    def from_frame(
        cls,
        frame: pd.DataFrame,
        units: FloatArray,
        weight: FloatArray,
        schema: InputSchema,
        folds: Folds,
        contiguous_folds: Folds,
    ) -> Self:
        """Encode `frame` with `schema`; raise `InputError` if the relative price is constant."""
        roles, rows = schema.roles, schema.build_rows(frame)
        if np.ptp(rows.ratio) <= 1e-9 * np.abs(rows.ratio).max():
            scope = " within an item" if roles.item else ""
            raise InputError(
                f'The price in column "{roles.price}" never varies{scope} '
                f"({format_count(len(frame), 'sample')}), so its effect cannot be estimated. "
                "Add periods in which prices changed."
            )
        return cls(
            rows=rows,
            units=units,
            weight=weight,
            periods=roles.compute_period_ranks(frame),
            items=rows.items if roles.item else None,
            folds=folds,
            contiguous_folds=contiguous_folds,
        )
