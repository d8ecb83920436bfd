"""The patient analysis: from scores and lesions to replicated cortical maps."""
