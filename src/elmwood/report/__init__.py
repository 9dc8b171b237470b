"""Scores, and the page that shows them. Only writing a page imports Matplotlib."""

from elmwood.report.metrics import scores
from elmwood.report.page import write_report

__all__ = ["scores", "write_report"]
