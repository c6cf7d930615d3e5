"""The decoders, and the model that trains them."""
