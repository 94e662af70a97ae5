"""The hyperparameters of the training loop."""

from dataclasses import dataclass

from sfumato.errors import SfumatoError


@dataclass(frozen=True)
class TrainingConfig:
    """The settings of one training run, which are validated on construction.

    Attributes:
        epochs: The maximum number of epochs.
        batch_size: The number of examples in one step, over all devices.
        learning_rate: The peak learning rate.
        patience: Training stops early after this many epochs without a better validation score.
        seed: The seed for shuffling, augmentation and sampling.
        devices: The number of processes that share each batch. None means one for each GPU, or one without a GPU.
    """

    epochs: int
    batch_size: int
    learning_rate: float
    patience: int = 3
    seed: int = 0
    devices: int | None = None

    def __post_init__(self) -> None:
        counts = {"epochs": self.epochs, "batch_size": self.batch_size, "patience": self.patience}
        if self.devices is not None:
            counts["devices"] = self.devices
        for name, count in counts.items():
            if count < 1:
                raise SfumatoError(f"{name} must be at least 1, got {count}.")
        if not 0 < self.learning_rate < 1:
            raise SfumatoError(f"learning_rate must be greater than 0 and less than 1, got {self.learning_rate}.")
