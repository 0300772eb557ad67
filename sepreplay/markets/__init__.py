"""Demand models that simulate sales in a replay."""
