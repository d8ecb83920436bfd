"""Comparing studies: where their layer profiles differ, and whether severity explains it."""
