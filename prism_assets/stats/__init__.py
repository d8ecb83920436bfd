"""Statistics on arrays. This package imports only NumPy and SciPy."""
