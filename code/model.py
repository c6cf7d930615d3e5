"""The model, its loss and its training loop. The code is in `captioner/models/model.py`."""

from captioner.models.model import ImageCaptionModel, accuracy_function, loss_function

__all__ = ["ImageCaptionModel", "accuracy_function", "loss_function"]
