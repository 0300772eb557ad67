"""Conversion of cleaned rows to a panel with one row per item and period, and to features."""
