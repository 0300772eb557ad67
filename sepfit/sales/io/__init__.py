"""Parsing of delimited text, workbooks, Parquet, numbers and dates."""
