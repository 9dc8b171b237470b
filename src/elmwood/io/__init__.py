"""Model files and tables."""

from elmwood.io.model_file import ModelFileError, load, save

__all__ = ["ModelFileError", "load", "save"]
