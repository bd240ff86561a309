"""`report.html`: one page for each run, which works offline."""

from graphmill.report.page import render_report

__all__ = ["render_report"]
