"""Online pricing policies, and their replay against a known or fitted demand model."""

import lazy_loader

# The exports are listed in __init__.pyi and imported lazily, so that --help starts fast.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
