"""Plots of a fitted model, and the HTML report."""
