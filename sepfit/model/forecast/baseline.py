"""The baseline: each item's demand at given prices, as a level that drifts, plus known terms.

g predicts one period ahead from recent sales, and cannot carry a trend or a season further. For
later periods, a dynamic regression takes its place. Its offset is the effect of the prices and
promotions under the demand model, and its states are filtered from the sales at hand.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from sepfit.core.arrays import BoolArray, FloatArray, IntArray
from sepfit.model.context.encoding import convert_to_floats
from sepfit.model.forecast.launches import (
    LaunchModel,
    LaunchPrices,
    average_log_prices,
    mark_launches,
)
from sepfit.model.forecast.regression import DynamicRegression
from sepfit.model.forecast.terms import BaselineTerms, TermInputs
from sepfit.model.rows import InputSchema

_BLOCK_ROW_COUNT = 1 << 16  # Bounds the memory of the dense regressors.


@dataclass(frozen=True)
class BaselineModel:
    """The fitted baseline.

    Attributes
    ----------
    terms, regression
        The regressors and their coefficients.
    launch_time : (n_items + 1,)
        The first time of each training item; NaN if it was on sale from the start, or is unseen.
    resolution
        The units of one sale.
    launches
        The model of new products; None without item columns or a moving exposure.
    """

    terms: BaselineTerms
    regression: DynamicRegression
    launch_time: FloatArray
    resolution: float
    launches: LaunchModel | None

    def compute_effect(self, inputs: TermInputs) -> FloatArray:
        """Return the effect of the terms on each row's log mean."""
        blocks = np.array_split(
            np.arange(len(inputs.time)), len(inputs.time) // _BLOCK_ROW_COUNT + 1
        )
        return np.concatenate(
            [
                np.hstack(self.terms.build_blocks(inputs[rows])) @ self.regression.coefficients
                for rows in blocks
            ]
        )

    def compute_age(
        self, time: FloatArray, items: IntArray, training_items: IntArray
    ) -> FloatArray:
        """Return each row's time since launch, or NaN if its item was on sale from the start.

        `items` are the rows' item codes, and `training_items` their indices into `launch_time`.
        """
        launch_time = np.where(
            training_items < 0,
            find_launch_times(time, items)[items],
            self.launch_time[training_items],
        )
        return time - launch_time

    def find_launches(self, frame: pd.DataFrame, schema: InputSchema) -> BoolArray:
        """Return the mask of new products: unseen items without earlier sales."""
        if self.launches is None:
            return np.zeros(len(frame), bool)
        is_unsold = np.isnan(convert_to_floats(frame[str(schema.roles.exposure)]))
        return is_unsold & (schema.find_item_indices(frame) < 0) if is_unsold.any() else is_unsold

    def predict_launch_prices(self, frame: pd.DataFrame, schema: InputSchema) -> LaunchPrices:
        """Return the prices at which items like the new products in `frame` were launched."""
        assert self.launches is not None
        price_index = schema.price_index(schema.roles.get_times(frame))
        competitor_price = average_log_prices(schema.roles.get_competitor_prices(frame))
        return self.launches.predict_prices(frame, price_index, competitor_price)

    def impute_launch_history(
        self, frame: pd.DataFrame, schema: InputSchema, is_launch: BoolArray
    ) -> pd.DataFrame:
        """Return `frame` with the launch volume and its price as the new products' exposure."""
        assert self.launches is not None
        roles, rows = schema.roles, frame[is_launch]
        exposure, exposure_price = (
            convert_to_floats(frame[str(name)]) for name in (roles.exposure, roles.exposure_price)
        )
        reference_price = self.predict_launch_prices(rows, schema).compute_reference_price(
            roles.get_prices(rows)
        )
        exposure_price[is_launch] = np.where(
            exposure_price[is_launch] > 0, exposure_price[is_launch], reference_price
        )
        frame = frame.assign(**{str(roles.exposure_price): exposure_price})

        level, variance = self.launches.level.predict(mark_launches(rows))
        time = np.nan_to_num(roles.get_times(rows), nan=self.terms.time_range[1])
        inputs = TermInputs(schema.build_rows(frame[is_launch]).context, time, np.zeros(len(rows)))
        exposure[is_launch] = np.exp(level + variance / 2 + self.compute_effect(inputs))
        return frame.assign(**{str(roles.exposure): exposure})


def find_launch_times(time: FloatArray, items: IntArray) -> FloatArray:
    """Return each item's first time, or NaN if that is the first time of all."""
    first_time = pd.Series(time).groupby(items).min().to_numpy(float)
    return np.where(first_time > time.min(), first_time, np.nan)
