"""The `adaptive` policy: a contextual bandit with an approximate Bayesian demand model.

The model, with an identity or a log link, is

    link(E[scaled demand]) = level(x) + steepness(x) * curve(price / reference_price).

`level` and `steepness` are additive functions of the context, the item and time, with
spike-and-slab priors (`tables.py`). `curve` is piecewise linear and nonincreasing, with a Gaussian
mixture prior on its slopes (`curve.py`). The noise is heteroscedastic (`variance_model.py`).

`pricing.py` draws each price from an action distribution that it derives from a `DemandPosterior`,
and logs the propensities. `fitting.py` refits the posterior to the history, and `link_selection.py`
chooses the link by AIC.
"""
