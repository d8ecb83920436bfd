"""The report's explorer: the responses behind each point of a contrast."""
