"""Scores, and the page that shows them. Only writing a page imports Matplotlib."""

from elmwood.report.page import write_report
from elmwood.report.scores import scores

__all__ = ["scores", "write_report"]
