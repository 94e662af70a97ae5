"""Networks that the release trained or named must still load. See tests/fixtures/README.md."""

import json
import shutil
from pathlib import Path

import pytest
from stored_results import register_fixed_encoder, write_thumbnails

import sfumato
from sfumato.encoders.registry import ENCODERS, get_encoder

pytestmark = pytest.mark.train

FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.fixture
def registered_encoder():
    previous_names = set(ENCODERS)
    register_fixed_encoder()
    yield
    for name in set(ENCODERS) - previous_names:
        del ENCODERS[name]


def assert_predictions_match_release(model_name, tmp_path):
    expected = json.loads((FIXTURES / f"{model_name}.json").read_text(encoding="utf-8"))
    collection = sfumato.Collection(shutil.copytree(FIXTURES / "collection-3-curated", tmp_path / "stored"))
    paths = write_thumbnails(collection, [int(picture_id) for picture_id in expected], tmp_path)
    results = sfumato.classify(paths, FIXTURES / model_name)
    for result, expected_probabilities in zip(results, expected.values(), strict=True):
        probabilities = {entry["label"]: entry["probability"] for entry in result["labels"]}
        # The tolerance allows for processors that run the network in bfloat16.
        assert probabilities == pytest.approx(expected_probabilities, abs=0.02)


def assert_state_dict_matches_release(network, name):
    expected = (FIXTURES / "state-dicts" / f"{name}.txt").read_text(encoding="utf-8").splitlines()
    assert sorted(f"{key} {list(tensor.shape)}" for key, tensor in network.state_dict().items()) == expected


def test_registered_encoder_name_is_unchanged(registered_encoder):
    """The name hashes the repr of the wrapped network, so it depends on the wrapper's class and attribute names."""
    assert "fixed-535b426b" in [encoder["name"] for encoder in sfumato.list_encoders()]


def test_fine_tuned_registered_encoder_gives_the_released_predictions(registered_encoder, tmp_path):
    assert_predictions_match_release("model-1-registered", tmp_path)


def test_fine_tuned_timm_network_gives_the_released_predictions(tmp_path):
    assert_predictions_match_release("model-1-timm", tmp_path)


@pytest.mark.parametrize("encoder_name", ["siglip2-fast", "test_efficientnet-untrained"])
def test_encoder_state_dict_keys_are_unchanged(encoder_name):
    assert_state_dict_matches_release(get_encoder(encoder_name).build_network(False), encoder_name)


def test_vae_state_dict_keys_are_unchanged():
    from sfumato.encoders.networks.vae import Vae

    assert_state_dict_matches_release(Vae(32), "vae")
