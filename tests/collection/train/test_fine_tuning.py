"""The training loop, fine-tuned classifiers, and the paper's tables 1 and 3."""

import shutil

import numpy as np
import pandas as pd
import pytest

pytest.importorskip("torch", reason="needs the train extra")

import torch
from PIL import Image
from safetensors.numpy import load_file

import sfumato
from sfumato import Collection, SfumatoError
from sfumato.encoders.registry import get_encoder
from sfumato.recognition.classifier import TRAINED_ON, VALIDATED_ON, Classifier
from sfumato.training import loop
from sfumato.training.config import TrainingConfig

pytestmark = pytest.mark.train

SMALL_ENCODER = "resnet18.a1_in1k:64"


class LinearRegressionTask(loop.TrainingTask):
    """Fits y = 3x. It uses dropout, so that a resumed run must also restore the random state."""

    def __init__(self, validation_slope=3.0, interrupted_step=None, initial_slope=0.0):
        super().__init__()
        self.slope = torch.nn.Parameter(torch.tensor([initial_slope]))
        self.training_rows = np.arange(64)
        self.validation_rows = np.arange(64, 73)
        self.validation_slope = validation_slope
        self.interrupted_step = interrupted_step
        self.step_count = 0

    def load_batch(self, rows, rng):
        x = torch.tensor(np.sin(rows), dtype=torch.float32)
        target_slope = self.validation_slope if rng is None else 3
        return [x, x * target_slope]

    def forward(self, x, y):
        if self.training:
            self.step_count += 1
        if self.step_count == self.interrupted_step:
            raise KeyboardInterrupt
        return {"loss": (torch.dropout(x * self.slope, 0.05, self.training) - y).square().mean()}


def test_resumed_run_equals_an_uninterrupted_run(tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "CHECKPOINT_INTERVAL_SECONDS", 0)
    config = TrainingConfig(epochs=4, batch_size=8, learning_rate=0.3)
    uninterrupted_task = LinearRegressionTask()
    expected_history = loop.train_task(uninterrupted_task, config, tmp_path / "uninterrupted")
    assert uninterrupted_task.slope.item() == pytest.approx(3, abs=0.3)

    with pytest.raises(KeyboardInterrupt):
        loop.train_task(LinearRegressionTask(interrupted_step=13), config, tmp_path / "interrupted")
    resumed_task = LinearRegressionTask()
    assert loop.train_task(resumed_task, config, tmp_path / "interrupted") == expected_history
    assert resumed_task.slope.item() == uninterrupted_task.slope.item()
    assert resumed_task.step_count == 20


def test_early_stopping_restores_the_best_epoch(tmp_path):
    task = LinearRegressionTask(validation_slope=1)
    history = loop.train_task(task, TrainingConfig(epochs=40, batch_size=8, learning_rate=0.05, patience=2), tmp_path)
    best_epoch_index = np.argmin([epoch["validation_loss"] for epoch in history])
    assert len(history) == best_epoch_index + 3
    assert len(history) < 40
    assert task.slope.item() == pytest.approx(1, abs=0.25)


def test_distributed_training_runs_in_workers_and_returns_the_weights(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    task = LinearRegressionTask()
    config = TrainingConfig(epochs=4, batch_size=8, learning_rate=0.3, devices=2)
    history = loop.train_task(task, config, tmp_path / "my études")
    assert task.step_count == 0
    assert len(history) == 4
    assert task.slope.item() == pytest.approx(3, abs=0.3)


def test_worker_error_propagates_unchanged(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    config = TrainingConfig(epochs=4, batch_size=8, learning_rate=0.3, devices=2)
    with pytest.raises(SfumatoError, match=r"^Training diverged"):
        loop.train_task(LinearRegressionTask(initial_slope=np.inf), config, tmp_path)


@pytest.fixture(scope="module")
def fine_tuned_collection(real_gallery_collection, tmp_path_factory):
    """Has the classifier "tuned", which fine-tuned the last block of SMALL_ENCODER."""
    collection_directory = tmp_path_factory.mktemp("tuned") / "collection"
    collection = Collection(shutil.copytree(real_gallery_collection.path, collection_directory))
    collection.train_classifier(
        "folder", "tuned", encoder=SMALL_ENCODER, fine_tune=1, epochs=2, augment=3, batch_size=8
    )
    return collection


def test_fine_tuning_changes_only_the_last_block_and_deletes_its_checkpoints(fine_tuned_collection):
    pretrained_weights = get_encoder(SMALL_ENCODER).build_network(True).state_dict()
    tuned_weights = load_file(next((fine_tuned_collection.path / "models" / "tuned").glob("network-*")))
    changed_blocks = {
        name.split(".")[1]
        for name, tensor in pretrained_weights.items()
        if not np.array_equal(tensor, tuned_weights[f"weights.{name}"])
    }
    assert changed_blocks == {"layer4"}
    assert not any((fine_tuned_collection.path / "checkpoints").iterdir())


def test_fine_tuned_model_loads_by_path_from_a_restored_backup(fine_tuned_collection, gallery, tmp_path):
    fine_tuned_collection.backup(tmp_path / "all.zip")
    Collection(tmp_path / "copy").restore(tmp_path / "all.zip")
    results = sfumato.classify(gallery / "dots", tmp_path / "copy" / "models" / "tuned")
    assert [result["labels"][0]["label"] for result in results].count("dots") >= 8


def test_classifier_on_a_fine_tuned_encoder_is_never_scored_on_its_training_data(fine_tuned_collection, tmp_path):
    card = fine_tuned_collection.train_classifier("folder", "on-top", encoder="tuned", split_of="tuned")
    assert card["trained_on"] == 45
    assert card["cross_validated"]["pictures"] == 5
    assert card["held_out"]["pictures"] == 5

    images = fine_tuned_collection.snapshot().images
    model = Classifier.load(fine_tuned_collection.path / "models" / "tuned")
    train_mask = model.is_in_split(TRAINED_ON, images.original_hashes)
    validation_mask = model.is_in_split(VALIDATED_ON, images.original_hashes)
    training_paths = images.frame["path"][train_mask & ~validation_mask]
    pd.DataFrame({"file": training_paths, "part": ["test", "train"] * 20}).to_csv(tmp_path / "parts.csv")
    fine_tuned_collection.add(catalogue=tmp_path / "parts.csv")
    with pytest.raises(SfumatoError, match="split_of='tuned'"):
        fine_tuned_collection.train_classifier("folder", "leaky", encoder="tuned", split_column="part")


def test_stacking_with_a_fine_tuned_member_uses_only_validation_pictures(fine_tuned_collection):
    fine_tuned_collection.train_classifier("folder", "frozen")
    card = fine_tuned_collection.train_ensemble("both", ["tuned", "frozen"], select=False)
    assert card["cross_validated"]["pictures"] == 5
    assert "fine-tuned" in fine_tuned_collection.evaluate("tuned", "both").html()


def test_table_1_agrees_with_table_3_and_the_model_cards(fine_tuned_collection):
    options = {"encoders": [SMALL_ENCODER], "epochs": 1, "fine_tune": 1, "limit": 20}
    augmentation_table = fine_tuned_collection.table(3, "folder", **options)
    assert augmentation_table["level"].tolist() == [1, 2, 3, 4]
    transform_table = fine_tuned_collection.table(1, "folder", **options).set_index("trained_on")
    assert transform_table.loc["resized", "model"] == augmentation_table.loc[2, "model"]
    assert transform_table.loc["resized", "tested_on_resized"] == augmentation_table.loc[2, "test"]
    cropped_card = fine_tuned_collection.cards()[transform_table.loc["cropped", "model"]]
    assert transform_table.loc["cropped", "tested_on_cropped"] == cropped_card["held_out"]["accuracy"]


def test_table_1_scores_centre_crops_at_chance_if_the_centre_is_masked(collection, gallery, tmp_path):
    for path in [*gallery.glob("drips/*"), *gallery.glob("facets/*")]:
        picture = Image.open(path)
        picture.paste("grey", (112, 90, 448, 358))
        directory = tmp_path / "masked" / path.parent.name
        directory.mkdir(parents=True, exist_ok=True)
        picture.save(directory / f"{path.stem}.png")
    collection.add(tmp_path / "masked")
    splits = {picture_id: "test" if picture_id % 5 < 2 else "train" for picture_id in range(1, 21)}
    collection.correct_all("style", splits)
    table = collection.table(1, "folder", encoders=[SMALL_ENCODER], epochs=1, fine_tune=1, split_column="style")
    assert table["tested_on_cropped"].tolist() == [0.5, 0.5]
    assert table["tested_on_resized"][0] == 1
