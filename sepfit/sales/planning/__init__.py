"""Rows for future periods, and the plans that modify them."""
