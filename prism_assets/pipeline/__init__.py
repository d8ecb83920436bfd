"""What turns a stage's declarations into Dagster assets: versions, checks, storage and metadata."""
