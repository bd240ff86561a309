"""`report.html`: one page for each run, which works offline."""
