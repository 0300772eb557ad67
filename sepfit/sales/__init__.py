"""Conversion of a sales export to a `SalesTable`: parsing, cleaning, features and planning."""
