"""The Dagster resources: the study, the model and the table cache."""
