"""Pricing policies. This package does not depend on the markets or on pandas."""
