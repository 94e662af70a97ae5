"""The two-layer head that the portrait paper trains on frozen VGG-16 features with a triplet loss."""

import numpy as np
import torch
from torch import nn

from sfumato.arrays import Floats, Integers
from sfumato.store.model_directories import ModelArrays
from sfumato.training.loop import TrainingTask
from sfumato.training.triplet_loss import compute_triplet_metrics

HIDDEN_DIMENSION = 2048
OUTPUT_DIMENSION = 1024
# The authors' margin and weight of 1 apply to a mean over the dimensions, whereas equation 1 takes the sum.
TRIPLET_MARGIN = float(OUTPUT_DIMENSION)
TRIPLET_WEIGHT = 1 / OUTPUT_DIMENSION


class TripletHead(TrainingTask):
    """A linear layer, ReLU, batch normalisation and a second linear layer, trained on precomputed features.

    Args:
        features: Shape (picture_count, dimension).
        triplets: Shape (triplet_count, 3): the rows in `features` of each anchor, positive and negative.
        validation_mask: True for each triplet that is held out for validation.
    """

    monitored_metric = "error"

    def __init__(self, features: Floats, triplets: Integers, validation_mask: np.ndarray) -> None:
        super().__init__()
        self.features = features
        self.triplets = triplets
        self.training_rows = np.flatnonzero(~validation_mask)
        self.validation_rows = np.flatnonzero(validation_mask)
        self.hidden = nn.Linear(features.shape[1], HIDDEN_DIMENSION)
        self.norm = nn.BatchNorm1d(HIDDEN_DIMENSION)
        self.output = nn.Linear(HIDDEN_DIMENSION, OUTPUT_DIMENSION)

    def load_batch(self, rows: Integers, rng: np.random.Generator | None) -> list[torch.Tensor]:
        picture_rows = self.triplets[rows].ravel()
        return [torch.from_numpy(self.features[picture_rows].astype(np.float32))]

    def forward(self, features: torch.Tensor) -> dict[str, torch.Tensor]:
        vectors = self.output(self.norm(self.hidden(features).relu()))
        metrics = compute_triplet_metrics(vectors, TRIPLET_MARGIN, TRIPLET_WEIGHT)
        return {"loss": metrics["triplet"], "error": metrics["error"]}

    @torch.no_grad()
    def export_arrays(self) -> ModelArrays:
        """Return the weights and biases of both layers, with the batch normalisation folded into the second.

        The head must be in evaluation mode, in which batch normalisation is an affine function.
        """
        norm_offset = self.norm(torch.zeros(1, HIDDEN_DIMENSION))
        norm_scale = (self.norm(torch.ones(1, HIDDEN_DIMENSION)) - norm_offset)[0]
        tensors = {
            "hidden_weights": self.hidden.weight.T,
            "hidden_bias": self.hidden.bias,
            "output_weights": norm_scale[:, None] * self.output.weight.T,
            "output_bias": self.output(norm_offset)[0],
        }
        return {name: tensor.detach().numpy() for name, tensor in tensors.items()}
