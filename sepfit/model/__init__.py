"""The estimator and its components, which import nothing from `sepfit.sales`."""
