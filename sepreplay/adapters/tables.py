"""Item codes, period numbers, costs and normalized demand curves for the rows of a sales table."""

from dataclasses import replace

import numpy as np
import pandas as pd

from sepfit import PriceResponse, SalesTable
from sepfit.core.arrays import FloatArray
from sepfit.core.calendar import Calendar
from sepfit.sales.table import compute_item_codes


def compute_period_numbers(sales: SalesTable) -> FloatArray:
    """Return each row's period number, starting at 1 and counting periods without rows."""
    if (time_column := sales.roles["time"]) is None:
        return np.arange(1.0, len(sales) + 1)
    codes, periods = pd.factorize(sales.X[time_column])
    calendar, gaps = Calendar.infer(sales.X[time_column]), np.diff(periods.to_numpy())
    step = calendar.step if calendar.step_days is None else pd.Timedelta(days=calendar.step_days)
    step_counts = np.maximum(np.round(gaps / step), 1)
    return np.asarray(np.cumsum([1, *step_counts])[codes])


def get_row_costs(sales: SalesTable) -> FloatArray:
    """Return each row's cost, filled forward and then backward within its item, or else NaN."""
    items = compute_item_codes(sales)
    cost = pd.Series(np.nan, sales.X.index) if sales.cost is None else sales.cost
    return cost.groupby(items).ffill().groupby(items).bfill().to_numpy(float)


def normalize_response(response: PriceResponse) -> PriceResponse:
    """Return `response` with prices divided by the reference price, and an exposure of 1."""
    ones = np.ones(len(response))
    return replace(
        response,
        price=response.price / response.reference_price,
        reference_price=ones,
        exposure=ones,
    )
