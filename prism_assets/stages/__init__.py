"""One package per analysis stage. Each declares itself as STAGE in its stage module."""
