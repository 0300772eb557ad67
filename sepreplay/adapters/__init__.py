"""Conversion of sales tables and fitted models to the inputs of a policy."""
