"""Findings in words and figures."""

FINDINGS_FILE, REPORT_FILE = "findings.txt", "report.html"
