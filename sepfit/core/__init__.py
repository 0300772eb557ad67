"""Utilities for both packages: arrays, errors, file I/O, serialization, grouping, parallelism."""
