"""Separable demand models for sales data: a price effect f(p) plus a context effect g(x)."""

import lazy_loader

# Exports are declared in __init__.pyi and imported lazily, so that --help starts fast.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
