"""The RNN and Transformer decoders. The code is in `captioner/models/decoder.py`."""

from captioner.models.decoder import RNNDecoder, TransformerDecoder

__all__ = ["RNNDecoder", "TransformerDecoder"]
