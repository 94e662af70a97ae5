"""Fine-tune a whole network or its last blocks, under a linear head on its pooled features as in the ensemble paper."""

from dataclasses import dataclass

import numpy as np
import torch
from torch.nn import functional

from sfumato.arrays import Floats, Integers
from sfumato.encoders.encoder import Encoder
from sfumato.encoders.pipeline import get_working_short_side
from sfumato.pictures.transforms import SourceImage, apply_transform
from sfumato.store.model_directories import ModelArrays
from sfumato.training.augmentation import augment_batch
from sfumato.training.loop import TrainingTask

LABEL_SMOOTHING = 0.1


@dataclass(frozen=True)
class FineTuningDataset:
    """Labelled pictures, split into training and validation rows.

    Attributes:
        source_images: The pictures.
        labels: The class index of each picture.
        training_rows: The indices of the training pictures.
        validation_rows: The indices of the validation pictures.
        class_weights: The weight of each class in the loss.
    """

    source_images: list[SourceImage]
    labels: Integers
    training_rows: Integers
    validation_rows: Integers
    class_weights: Floats


class FineTuningTask(TrainingTask):
    """Trains a network and a linear head with class-weighted cross-entropy.

    Args:
        encoder: The encoder whose network is fine-tuned.
        dataset: The training and validation pictures.
        head_arrays: A linear head that was fitted to the frozen network. The gradients from a randomly initialised head
            would destroy the pretrained features in the first steps.
        trainable_block_count: The number of final parameter groups to train, or None to train the whole network.
        augmentation_level: The `level` for `augment_batch`.
    """

    monitored_metric = "error"
    mean: torch.Tensor
    scale: torch.Tensor
    class_weights: torch.Tensor

    def __init__(
        self,
        encoder: Encoder,
        dataset: FineTuningDataset,
        head_arrays: ModelArrays,
        trainable_block_count: int | None,
        augmentation_level: int,
    ) -> None:
        super().__init__()
        self.network = encoder.build_network(True)
        self.dataset = dataset
        self.augmentation_level = augmentation_level
        self.input_size = encoder.input_size
        self.transform = encoder.transform
        self.decode_size = get_working_short_side(encoder)
        self.training_rows = dataset.training_rows
        self.validation_rows = dataset.validation_rows

        self.network.requires_grad_(trainable_block_count is None)
        if trainable_block_count:
            for group in self.network.get_parameter_groups()[-trainable_block_count:]:
                for parameter in group:
                    parameter.requires_grad_(True)

        self.register_buffer("mean", torch.tensor(head_arrays["linear_mean"]))
        self.register_buffer("scale", torch.tensor(head_arrays["linear_scale"]))
        self.register_buffer("class_weights", torch.tensor(dataset.class_weights, dtype=torch.float32))
        self.weights = torch.nn.Parameter(torch.tensor(head_arrays["linear_weights"]))
        self.bias = torch.nn.Parameter(torch.tensor(head_arrays["linear_bias"]))

    def train(self, mode: bool = True) -> FineTuningTask:
        """Set the mode, but leave frozen modules in evaluation mode, so that their batch statistics are frozen too."""
        super().train(mode)
        for module in self.network.modules():
            parameters = list(module.parameters(recurse=False))
            if parameters and not any(parameter.requires_grad for parameter in parameters):
                module.training = False
        return self

    def load_batch(self, rows: Integers, rng: np.random.Generator | None) -> list[torch.Tensor]:
        pictures = (self.dataset.source_images[row].load_pixels(self.decode_size) for row in rows)
        inputs = np.stack([apply_transform(pixels, self.input_size, self.transform, rng) for pixels in pictures])
        return [torch.from_numpy(inputs), torch.from_numpy(self.dataset.labels[rows])]

    def forward(self, pixels: torch.Tensor, labels: torch.Tensor) -> dict[str, torch.Tensor]:
        if self.training:
            pixels = augment_batch(pixels, self.augmentation_level)
        features = self.network.compute_features(pixels)
        standardised = (features - self.mean) * self.scale
        logits = (standardised @ self.weights).float() + self.bias
        loss = functional.cross_entropy(logits, labels, self.class_weights, label_smoothing=LABEL_SMOOTHING)
        return {"loss": loss, "error": (logits.argmax(1) != labels).float().mean()}

    def export_head_arrays(self) -> ModelArrays:
        """Return the trained head, with the same keys as the `head_arrays` argument."""
        tensors = {
            "linear_mean": self.mean,
            "linear_scale": self.scale,
            "linear_weights": self.weights,
            "linear_bias": self.bias,
        }
        return {name: tensor.detach().numpy() for name, tensor in tensors.items()}
