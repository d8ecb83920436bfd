"""Stage 3: each replicated cluster lesioned as a whole, against control windows."""
