"""From a table of numbers, text, dates and gaps to a numeric matrix."""

from elmwood.columns.encoder import ColumnEncoder

__all__ = ["ColumnEncoder"]
