"""Compare the model with patients: BLUM's lesion projection, and each patient's twin."""
