"""The severity continuum: the errors of the model and of patients, against accuracy."""
