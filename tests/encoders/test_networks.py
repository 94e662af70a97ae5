"""Network architectures, input transforms, augmentation and registered modules."""

import numpy as np
import pytest

pytest.importorskip("torch", reason="needs the train extra")

import timm
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import sfumato
from sfumato import SfumatoError
from sfumato.arrays import l2_normalize
from sfumato.encoders.registry import DEFAULT_ENCODER, get_encoder
from sfumato.inference import extract_features
from sfumato.pictures.transforms import TRANSFORMS, apply_transform, load_working_image
from sfumato.training.augmentation import augment_batch

pytestmark = pytest.mark.train

# Input size and feature dimension. With 18 classes, these determine the parameter counts of the paper's Table IV.
ARCHITECTURES = {
    "vgg16": (224, 512),
    "vgg19": (224, 512),
    "resnet50": (224, 2048),
    "resnet152": (224, 2048),
    "densenet121": (224, 1024),
    "densenet201": (224, 1920),
    "inception_v3": (299, 2048),
    "inception_resnet_v2": (299, 1536),
    "vgg16-fc7": (224, 4096),
    "dinov2-small": (224, 4 * 384),
    "mobilenetv3_small_050": (224, 1024),
}


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_architecture_has_the_expected_shapes_and_partitions_its_parameters(name):
    input_size, dimension = ARCHITECTURES[name]
    encoder = get_encoder(f"{name}-untrained")
    assert encoder.input_size == input_size
    assert get_encoder(str(encoder)) == encoder

    network = encoder.build_network(True)
    with torch.no_grad():
        features = network.compute_features(torch.zeros(1, input_size, input_size, 3, dtype=torch.uint8))
    assert features.shape[1] == dimension
    groups = network.get_parameter_groups()
    assert len(groups) > 2
    assert sorted(id(parameter) for group in groups for parameter in group) == sorted(map(id, network.parameters()))


def test_pooled_vgg16_has_the_parameter_count_of_the_paper():
    backbone_count = sum(parameter.numel() for parameter in get_encoder("vgg16").build_network(False).parameters())
    head_count = 513 * 18
    assert backbone_count + head_count == 14_723_922


def test_timm_encoder_matches_timm_with_its_preprocessing(gallery):
    path = gallery / "facets" / "facets 0.jpg"
    model = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=0).eval()
    data_config = timm.data.resolve_data_config(model=model) | {"crop_pct": 1, "crop_mode": "squash"}
    image = Image.fromarray(load_working_image(path, None, 640).pixels)
    with torch.no_grad():
        expected = model(timm.data.create_transform(**data_config)(image)[None]).numpy()

    encoder = get_encoder("resnet18.a1_in1k")
    features = extract_features([path], [encoder])[encoder].astype(float)
    cosine = (l2_normalize(features) * l2_normalize(expected)).sum()
    assert cosine > 0.998


def test_siglip_parameter_groups_cover_every_parameter():
    network = DEFAULT_ENCODER.build_network(True)
    groups = network.get_parameter_groups()
    assert len(groups) == 13
    assert sum(map(len, groups)) == len(list(network.parameters()))


def test_crop_transforms_sample_from_twice_the_input_size():
    ramp = np.broadcast_to(np.arange(200, dtype=np.uint8)[None, :, None], (100, 200, 3))
    assert apply_transform(ramp, 100, "centre")[0, [0, -1], 0].tolist() == [50, 149]
    assert apply_transform(ramp, 100, "mirror")[0, 0, 0] > 195
    offsets = {apply_transform(ramp, 100, "random", np.random.default_rng(seed))[0, 0, 0] for seed in range(30)}
    assert len(offsets) > 20
    assert max(offsets) <= 100


@given(st.sampled_from(TRANSFORMS), st.integers(1, 60), st.integers(1, 60))
def test_transform_output_is_square_and_deterministic(transform, height, width):
    pixels = np.random.default_rng(height).integers(256, size=(height, width, 3), dtype=np.uint8)
    output = apply_transform(pixels, 32, transform)
    assert output.shape == (32, 32, 3)
    assert np.array_equal(apply_transform(pixels, 32, transform), output)


def test_each_augmentation_level_adds_its_distortions():
    torch.manual_seed(0)
    centre_dot = torch.zeros(64, 33, 33, 3)
    centre_dot[:, 16, 16] = 255
    assert (augment_batch(centre_dot, 1)[:, 16, 16] > 250).all()
    assert (augment_batch(centre_dot, 2)[:, 16, 16] > 250).all()
    assert not (augment_batch(centre_dot, 3)[:, 16, 16] > 250).all()

    uniform_grey = torch.full((64, 33, 33, 3), 100.0)
    assert augment_batch(uniform_grey, 3).std() <= 1
    assert augment_batch(uniform_grey, 4).std() > 1

    # Level 2 moves a white quadrant to each of the four corners.
    white_quadrant = torch.zeros(64, 33, 33, 3)
    white_quadrant[:, :16, :16] = 255
    quadrant_values = augment_batch(white_quadrant, 2).round()[:, [8, 8, 24, 24], [8, 24, 8, 24], 0]
    assert len(quadrant_values.unique(dim=0)) == 4


def test_registered_module_is_an_encoder_and_new_weights_invalidate_its_features(indexed_collection, gallery):
    torch.manual_seed(0)
    module = torch.nn.Sequential(torch.nn.Conv2d(3, 32, 3), torch.nn.ReLU())
    sfumato.register_encoder("custom", module, side=64)
    assert indexed_collection.train_classifier("folder", "m", encoder="custom")["cross_validated"]["accuracy"] > 0.7
    assert indexed_collection.classify(gallery / "drips" / "drips 1.jpg", "m")[0]["labels"][0]["label"] == "drips"

    torch.nn.init.zeros_(module[0].weight)
    sfumato.register_encoder("custom", module, side=64)
    assert indexed_collection.train_classifier("folder", "m", encoder="custom")["cross_validated"]["accuracy"] < 0.4
    with pytest.raises(SfumatoError, match="must map"):
        sfumato.register_encoder("custom", torch.nn.Linear(5, 5))
