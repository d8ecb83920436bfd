"""The layer analysis: cohorts, profiles, nulls, clusters, replication and dose surfaces."""
