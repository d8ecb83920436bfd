"""The study's configuration, model, scorer, patient data and storage."""
