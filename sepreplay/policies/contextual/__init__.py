"""The separable-demand algorithms of Bu, Simchi-Levi and Wang, and their baselines.

In the paper's notation, expected demand is `f(price) + g(context)`.
"""
