"""The figures of the layer analysis."""
