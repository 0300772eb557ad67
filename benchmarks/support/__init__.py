"""The data sets, markets and peers that the benchmark scripts share."""
