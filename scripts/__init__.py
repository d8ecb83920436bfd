"""Makers of the data that PRISM ships. Run one as `python -m scripts.NAME`."""
