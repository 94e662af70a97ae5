"""An encoder's features do not depend on which other encoders run with it, or on which code path runs it."""

import numpy as np
import pytest
from PIL import Image, ImageOps

from sfumato.collection.features.feature_store import FeatureStore
from sfumato.encoders.registry import DEFAULT_ENCODER
from sfumato.inference import extract_features
from sfumato.recognition.classifier import Classifier
from sfumato.reports import heat_maps

CENTRE_ENCODER = DEFAULT_ENCODER.with_transform("centre")


@pytest.fixture(scope="module")
def large_scan(gallery, tmp_path_factory):
    """A file larger than any working image, so that each working size gives different pixels."""
    path = tmp_path_factory.mktemp("large") / "scan.jpg"
    Image.open(gallery / "dots" / "dots 0.jpg").resize((1400, 1100)).save(path)
    return path


def test_features_are_independent_of_an_encoder_with_a_larger_working_size(large_scan):
    joint_features = extract_features([large_scan], [DEFAULT_ENCODER, CENTRE_ENCODER])
    for encoder in (DEFAULT_ENCODER, CENTRE_ENCODER):
        assert np.array_equal(joint_features[encoder], extract_features([large_scan], [encoder])[encoder])


def test_bordered_scan_has_the_same_features_in_training_and_inference(collection, large_scan, tmp_path):
    path = tmp_path / "bordered.jpg"
    ImageOps.expand(Image.open(large_scan), (90, 70, 113, 61), "white").save(path)
    collection.add(path)
    encoders = [DEFAULT_ENCODER, CENTRE_ENCODER, DEFAULT_ENCODER.with_transform("mirror")]
    stored_features = FeatureStore(collection.snapshot()).get_or_compute_features(encoders)
    extracted_features = extract_features([path], encoders)
    for encoder in encoders:
        assert np.array_equal(stored_features[encoder], extracted_features[encoder]), encoder


def test_ensemble_heat_map_uses_the_working_size_of_each_member(indexed_collection, large_scan, monkeypatch):
    indexed_collection.train_classifier("folder", "resized", head="linear")
    indexed_collection.train_classifier("folder", "centre", head="linear", view="centre")
    indexed_collection.train_ensemble("both", ["resized", "centre"], fusion="mean", select=False)
    predict = Classifier.predict
    inputs = []

    def record_and_predict(classifier, features):
        inputs.append(features)
        return predict(classifier, features)

    monkeypatch.setattr(Classifier, "predict", record_and_predict)
    monkeypatch.setattr(heat_maps, "OCCLUSION_GRID_SIZE", 2)
    indexed_collection.explain(large_scan, model="both")
    expected = extract_features([large_scan], [DEFAULT_ENCODER, CENTRE_ENCODER])
    # The last row of each input is the picture without occlusion.
    assert np.array_equal(inputs[0][DEFAULT_ENCODER][-1], expected[DEFAULT_ENCODER][0])
    assert np.array_equal(inputs[-1][DEFAULT_ENCODER][-1], expected[DEFAULT_ENCODER][0])
    assert np.array_equal(inputs[-1][CENTRE_ENCODER][-1], expected[CENTRE_ENCODER][0])
