"""Loading, lesioning and running a model. Imports neither Dagster nor Polars."""
