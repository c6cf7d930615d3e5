"""Attention, the block and positional encoding. The code is in `captioner/models/transformer.py`."""

from captioner.models.transformer import (
    AttentionHead,
    AttentionMatrix,
    MultiHeadedAttention,
    PositionalEncoding,
    TransformerBlock,
    positional_encoding,
)

__all__ = [
    "AttentionHead",
    "AttentionMatrix",
    "MultiHeadedAttention",
    "PositionalEncoding",
    "TransformerBlock",
    "positional_encoding",
]
