"""Inference of column roles, column types, item keys and the row layout."""
