"""A sweep's answer as one self-contained HTML page, and its table as CSV."""

from sweeps.report.page import write_report

__all__ = ["write_report"]
