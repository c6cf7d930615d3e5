"""A function for each part of the code. It returns if the part is right, and raises if it is not.

The checks go by behaviour and shape. They use the names of classes, methods and parameters that the
stencil fixes, and no name of an attribute.
"""

from .attention import attention_head, attention_matrix, multi_headed_attention
from .block import block_attention, block_residuals
from .decoders import rnn_decoder, transformer_decoder
from .loop import accuracy, loss, testing, training
from .positions import positional_encoding, positional_table

__all__ = [
    "accuracy",
    "attention_head",
    "attention_matrix",
    "block_attention",
    "block_residuals",
    "loss",
    "multi_headed_attention",
    "positional_encoding",
    "positional_table",
    "rnn_decoder",
    "testing",
    "training",
    "transformer_decoder",
]
