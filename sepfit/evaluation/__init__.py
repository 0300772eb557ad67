"""Model evaluation: baselines, backtests, diagnostics and elasticity tables."""
