"""The output directory: responses, manifests, and the ledger of result files."""
