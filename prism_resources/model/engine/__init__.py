"""The inference engines: the fast one for Llama decoders, and the general one."""
