"""The study file, its presets and its sampling designs."""
