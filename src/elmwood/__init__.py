"""Extreme learning machines that tune themselves and train in seconds."""

import lazy_loader

# The public names are listed in `__init__.pyi`. Each is imported on first use, which spares the
# command line the second that scikit-learn takes to load.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
__version__ = "0.1.0"
