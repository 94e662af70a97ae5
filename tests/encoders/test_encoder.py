"""The real default encoder: agreement with Transformers, numerical stability across runtimes, and offline use."""

import functools
import os
import re
import subprocess
import sys

import numpy as np
import pytest
from conftest import ROOT

import sfumato
from sfumato.arrays import l2_normalize
from sfumato.encoders import openvino_runtime
from sfumato.encoders.pipeline import encode_stream
from sfumato.encoders.registry import DEFAULT_ENCODER, DEFAULT_PATCH_ENCODER, get_encoder
from sfumato.encoders.runtime import list_precisions
from sfumato.encoders.text import encode_texts
from sfumato.encoders.weights.checkpoint import SIGLIP_CHECKPOINT
from sfumato.inference import extract_features
from sfumato.pictures.transforms import apply_transform, load_working_image
from sfumato.threads import map_in_threads

pytestmark = pytest.mark.real_encoder(memoize=False)

# The maximum relative error of each block between processors in int8. It grows with depth; the first block is pooled.
INT8_TOLERANCES = [0.3, 0.03, 0.06, 0.06, 0.15]


def load_input_batch(paths, input_size):
    return np.stack([apply_transform(load_working_image(path).pixels, input_size) for path in paths])


def split_blocks(features):
    """Return the default encoder's `features` with the shape (pictures, blocks, dimension)."""
    return features.astype(np.float32).reshape(len(features), DEFAULT_ENCODER.block_count, -1)


def extract_blocks(paths, precision):
    return split_blocks(extract_features(paths, [DEFAULT_ENCODER], precision)[DEFAULT_ENCODER])


def compute_relative_errors(features, expected):
    """Return each block's RMS error, divided by the RMS deviation of `expected` from its mean over the pictures.

    All pictures share a large mean vector, so an error relative to the norm would hide real differences.
    """
    differences = features.reshape(expected.shape) - expected
    deviations = expected - expected.mean(axis=0)
    return np.sqrt(np.square(differences).sum((0, 2)) / np.square(deviations).sum((0, 2)))


def generate_wave_images():
    """Return four sinusoidal images, which depend on no image decoder or synthetic painter."""
    rows, columns = np.mgrid[:224, :224][..., None]
    frequencies = np.arange(1, 13).reshape(4, 1, 1, 3) / 90
    first_wave = np.sin(rows * frequencies + np.cos(columns * frequencies))
    second_wave = np.cos(rows * columns * frequencies / 99)
    return (127 + 60 * first_wave + 60 * second_wave).astype(np.uint8)


@pytest.fixture(scope="module")
def image_paths(gallery):
    """The first picture of each manner."""
    return sorted(gallery.glob("*/* 0.jpg"))


@pytest.fixture(scope="module")
def input_batch(image_paths):
    return load_input_batch(image_paths, DEFAULT_ENCODER.input_size)


@pytest.fixture(scope="module")
def reference_model():
    from transformers import SiglipModel

    model = SiglipModel.from_pretrained(SIGLIP_CHECKPOINT.repository, revision=SIGLIP_CHECKPOINT.revision)
    return model.requires_grad_(False)


@pytest.fixture(scope="module")
def compute_reference_blocks(reference_model, image_paths):
    """A function from an input size to the float32 feature blocks that Transformers computes for `image_paths`."""
    import torch

    @functools.cache
    def compute_blocks(input_size):
        pixels = torch.tensor(load_input_batch(image_paths, input_size)).permute(0, 3, 1, 2) / 127.5 - 1
        output = reference_model.vision_model(pixels, interpolate_pos_encoding=True, output_hidden_states=True)
        token_means = [torch.layer_norm(output.hidden_states[depth], [768]).mean(1) for depth in (4, 6, 8, 10)]
        return l2_normalize(torch.stack([output.pooler_output, *token_means], 1).numpy())

    return compute_blocks


@pytest.mark.train
def test_vision_tower_matches_transformers_in_float32(image_paths, compute_reference_blocks):
    encoder = get_encoder("siglip2-176")
    features = extract_features(image_paths, [encoder], "f32")[encoder]
    assert compute_relative_errors(features, compute_reference_blocks(176)).max() < 0.002


@pytest.mark.train
def test_text_tower_matches_transformers(reference_model):
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(SIGLIP_CHECKPOINT.repository, revision=SIGLIP_CHECKPOINT.revision)
    texts = ["A Man in Armour", "a woman in armour", "Mädchen mit Perlenohrring", "山水画 🎨", "a ship " * 60]
    tokens = tokenizer([text.lower() for text in texts], padding="max_length", max_length=64, truncation=True)
    expected = l2_normalize(reference_model.text_model(tokens.convert_to_tensors("pt").input_ids).pooler_output.numpy())
    assert np.vecdot(encode_texts(texts), expected).min() > 0.9999


@pytest.mark.train
def test_int8_with_token_merging_approximates_float32(image_paths, compute_reference_blocks):
    blocks = extract_blocks(image_paths, "int8")
    expected = compute_reference_blocks(224)
    assert compute_relative_errors(blocks, expected).max() < 0.3
    cosines = np.vecdot(blocks, expected)
    assert cosines.min() > 0.95
    assert cosines.mean() > 0.985


@pytest.mark.train
def test_bundled_graphs_match_the_pytorch_network(image_paths, input_batch):
    """If this fails, run `python -m sfumato.encoders.networks.export`."""
    import torch

    with torch.no_grad():
        expected = DEFAULT_ENCODER.build_network(True).compute_features(torch.from_numpy(input_batch)).numpy()
    assert compute_relative_errors(extract_blocks(image_paths, "f32"), split_blocks(expected)).max() < 0.002


@pytest.mark.parametrize(("precision", "tolerance"), [("int8", INT8_TOLERANCES), ("f32", 0.002)])
def test_features_match_those_stored_by_the_release(precision, tolerance):
    if precision not in list_precisions(DEFAULT_ENCODER):
        pytest.skip(f"this processor does not support {precision}")
    stream = encode_stream(generate_wave_images(), lambda pixels, _: (None, pixels), [DEFAULT_ENCODER], precision, 4)
    features = np.array([image_features for _, [image_features] in stream])
    expected = split_blocks(np.load(ROOT / "tests" / "encoders" / f"waves-{precision}.npy"))
    assert (compute_relative_errors(features, expected) < tolerance).all()


@pytest.mark.train
def test_token_merging_averages_the_most_similar_tokens_of_each_picture():
    import torch

    from sfumato.encoders.networks.token_merging import merge_tokens

    def summarize_tokens(tokens, sizes):
        """Return the magnitude and the size of each token, by its one non-zero axis."""
        return {
            int(token.argmax()): (token.sum().item(), size.item()) for token, size in zip(tokens, sizes, strict=True)
        }

    # The tokens are orthogonal, except for one parallel pair in each picture.
    tokens = torch.eye(6).repeat(2, 1, 1)
    tokens[0, 4] = 3 * tokens[0, 1]
    tokens[1, 0] = 5 * tokens[1, 3]
    merged_tokens, sizes = merge_tokens(tokens, merged_token_count=5)
    assert summarize_tokens(merged_tokens[0], sizes[0]) == {0: (1, 1), 1: (2, 2), 2: (1, 1), 3: (1, 1), 5: (1, 1)}
    assert summarize_tokens(merged_tokens[1], sizes[1]) == {1: (1, 1), 2: (1, 1), 3: (3, 2), 4: (1, 1), 5: (1, 1)}


# Encodes inputs.npy to features.npy in int8, and prints the kernel of each convolution.
INT8_SCRIPT = """
import numpy as np
from sfumato.encoders.openvino_runtime import OpenVinoRuntime
from sfumato.encoders.registry import DEFAULT_ENCODER

runtime = OpenVinoRuntime(DEFAULT_ENCODER, "int8", 1)
np.save("features.npy", [runtime(pixels[None])[0] for pixels in np.load("inputs.npy")])
for node in runtime._stages[0].get_runtime_model().get_ops():
    info = node.get_rt_info()
    if info["layerType"].astype(str) == "Convolution":
        print(info["primitiveType"].astype(str))
"""


@pytest.mark.skipif("int8" not in list_precisions(DEFAULT_ENCODER), reason="not an x86 processor")
def test_avx2_kernels_give_the_same_int8_features(image_paths, input_batch, tmp_path):
    np.save(tmp_path / "inputs.npy", input_batch)
    environment = os.environ | {"ONEDNN_MAX_CPU_ISA": "AVX2"}
    kernels = subprocess.check_output([sys.executable, "-c", INT8_SCRIPT], env=environment, cwd=tmp_path, text=True)
    assert len(re.findall(r"avx2_(1x1_)?[IU]8", kernels)) == 6 * 12  # Six linear layers in each of 12 blocks.
    avx2_blocks = l2_normalize(np.load(tmp_path / "features.npy")[:, : DEFAULT_ENCODER.block_count])
    assert (compute_relative_errors(avx2_blocks, extract_blocks(image_paths, "int8")) < INT8_TOLERANCES).all()


@pytest.mark.train
def test_half_precision_torch_runtime_matches_openvino_on_the_cpu(image_paths, input_batch):
    from sfumato.encoders.networks.torch_runtime import TorchRuntime

    output = TorchRuntime(DEFAULT_ENCODER, "cpu", use_half_precision=True)(input_batch[:2])
    blocks, patch_features = np.split(output, [DEFAULT_ENCODER.block_count], axis=1)
    expected_patches = extract_features(image_paths[:2], [DEFAULT_PATCH_ENCODER], "int8")[DEFAULT_PATCH_ENCODER]
    assert np.vecdot(l2_normalize(patch_features), l2_normalize(expected_patches.reshape(2, 49, -1))).mean() > 0.98
    assert compute_relative_errors(l2_normalize(blocks), extract_blocks(image_paths[:2], "f32")).max() < 0.05


def test_embedding_is_independent_of_the_other_pictures_in_the_call(gallery, image_paths):
    gallery_vectors = sfumato.embed(gallery)
    assert gallery_vectors.dtype == np.float32
    assert gallery_vectors.shape == (50, 1024)
    assert np.allclose(sfumato.embed(image_paths), gallery_vectors[::10], atol=1e-5)
    assert sfumato.embed([]).shape == (0, 1024)


@pytest.mark.parametrize("mismatch_count", [1, 3])
def test_compiled_model_is_discarded_if_its_streams_disagree(monkeypatch, mismatch_count):
    run_on_all_streams = openvino_runtime._run_on_all_streams
    checked_stages = []

    def run_with_extra_stream(stage, probe):
        """Append an output that differs from the others in the first `mismatch_count` calls."""
        checked_stages.append(stage)
        outputs = run_on_all_streams(stage, probe)
        scale = 0.5 if len(checked_stages) <= mismatch_count else 1
        return [*outputs, outputs[0] * scale]

    monkeypatch.setattr(openvino_runtime, "_run_on_all_streams", run_with_extra_stream)
    if mismatch_count < openvino_runtime.MAX_COMPILE_ATTEMPTS:
        assert openvino_runtime.OpenVinoRuntime(DEFAULT_ENCODER, "int8", 1)._stages == checked_stages[1:]
    else:
        with pytest.raises(sfumato.SfumatoError, match="SFUMATO_THREADS=1"):
            openvino_runtime.OpenVinoRuntime(DEFAULT_ENCODER, "int8", 1)


def test_embed_raises_for_a_missing_file(image_paths, tmp_path):
    with pytest.raises(sfumato.PictureError, match=r"missing\.jpg"):
        sfumato.embed([*image_paths, tmp_path / "missing.jpg"])


def test_map_in_threads_prefetches_only_buffer_size_items():
    items = iter(range(1000))
    results = map_in_threads(lambda item: item * 2, items, 2, buffer_size=4)
    assert [next(results) for _ in range(3)] == [0, 2, 4]
    assert next(items) == 3 + 4


WARM_CACHE_SCRIPT = """
import sys

network_events = []

def record_network_event(event, _arguments):
    if event in ("socket.connect", "socket.getaddrinfo"):
        network_events.append(event)

sys.addaudithook(record_network_event)

import sfumato

sfumato.classify(sys.argv[1])
collection = sfumato.Collection()
collection.add(sys.argv[1])
collection.similar(1)
collection.search("dots")
collection.export("out.xlsx")
print(network_events)
print("torch" in sys.modules)
"""


def test_run_with_a_warm_cache_uses_neither_the_network_nor_torch(scans, image_paths, tmp_path):
    extract_features(image_paths, [DEFAULT_ENCODER])
    encode_texts(["warm"])
    environment = os.environ | {"SFUMATO_DEVICE": "cpu", "CI": ""}
    command = [sys.executable, "-c", WARM_CACHE_SCRIPT, scans]
    output = subprocess.check_output(command, env=environment, cwd=tmp_path, text=True)
    network_events, is_torch_imported = output.splitlines()
    assert network_events == "[]"
    assert is_torch_imported == "False"
