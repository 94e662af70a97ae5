"""The behaviour of an installation without the `train` extra, and so without PyTorch."""

import shlex
import sys

import pytest

import sfumato
from sfumato.encoders import runtime, train_extra
from sfumato.store.database import connect
from sfumato.store.features import EncoderConfig, write_encoder_config

INSTALL_COMMAND = f'{shlex.quote(sys.executable)} -m pip install "sfumato[train]"'


@pytest.fixture(autouse=True)
def missing_train_extra(monkeypatch):
    monkeypatch.setattr(train_extra, "TRAIN_EXTRA_PACKAGES", (*train_extra.TRAIN_EXTRA_PACKAGES, "missing_package"))


@pytest.mark.parametrize(
    "run_operation",
    [
        lambda collection: collection.train_classifier("folder", "m", fine_tune="1"),
        lambda collection: collection.train_classifier("folder", "m", encoder="resnet50"),
        lambda collection: collection.train_classifier("folder", "m", encoder="siglip2-224"),
        lambda collection: collection.train_classifier("folder", "m", encoder="resnet18.a1_in1k"),
        lambda collection: collection.train_space(model="vae"),
        lambda collection: collection.similar(1, "vgg16"),
        lambda collection: sfumato.register_encoder("custom", None),
    ],
    ids=["fine_tune", "resnet50", "siglip2-224", "timm", "vae", "vgg16_space", "register_encoder"],
)
def test_operation_that_needs_pytorch_reports_the_install_command(indexed_collection, run_operation):
    with pytest.raises(sfumato.SfumatoError, match="needs PyTorch") as error_info:
        run_operation(indexed_collection)
    assert str(error_info.value).endswith(INSTALL_COMMAND)


def test_gpu_is_ignored_by_default_and_an_error_if_requested(monkeypatch):
    monkeypatch.setattr(runtime, "_has_gpu_driver", lambda: True)
    monkeypatch.delenv("SFUMATO_DEVICE", raising=False)
    assert runtime.get_device.__wrapped__() == "cpu"
    monkeypatch.setenv("SFUMATO_DEVICE", "cuda")
    with pytest.raises(sfumato.SfumatoError, match=r"SFUMATO_DEVICE=cuda needs PyTorch"):
        runtime.get_device.__wrapped__()


def test_add_to_a_gpu_encoded_collection_suggests_upgrade_or_the_train_extra(indexed_collection, scans):
    with connect(indexed_collection.path) as database:
        write_encoder_config(database, EncoderConfig("siglip2-fast", "f16"))
    with pytest.raises(sfumato.SfumatoError, match=r"Collection\.upgrade\(\).*sfumato\[train\]"):
        indexed_collection.add(scans)


def test_stacking_on_the_default_encoder_trains_and_evaluates(indexed_collection, tmp_path):
    indexed_collection.train_classifier("folder", "kernel")
    indexed_collection.train_classifier("folder", "linear", head="linear")
    card = indexed_collection.train_ensemble("both", ["kernel", "linear"], fusion="stack", layers=2, select=False)
    assert card["held_out"]["accuracy"] > 0.9
    indexed_collection.evaluate("both", report=tmp_path / "report.html")
    assert "kernel" in (tmp_path / "report.html").read_text(encoding="utf-8")
