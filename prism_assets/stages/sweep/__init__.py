"""The sweep: the baseline, each seed's lesioned responses, and their scores."""
