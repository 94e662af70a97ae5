"""A streaming pipeline that decodes and encodes pictures concurrently, in input order and with bounded memory."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from sfumato.arrays import Floats, Pixels, l2_normalize
from sfumato.encoders.encoder import Encoder, FeaturesByEncoder
from sfumato.encoders.registry import DEFAULT_ENCODER
from sfumato.encoders.runtime import load_runtime, select_precision
from sfumato.errors import SfumatoError
from sfumato.pictures.transforms import CROP_TRANSFORMS, WORKING_SHORT_SIDE, apply_transform
from sfumato.threads import WORKER_COUNT, map_in_threads

# Items without pixels are queued with the batch around them to preserve the order. This limits the length of a group.
MAX_GROUP_SIZE = 256
# This suffices for a crop at twice the ensemble paper's largest input size, so its networks share one working copy.
HIGH_RESOLUTION_SHORT_SIDE = 640

# The metadata of an item, with its input for each forward pass, or with None if it has no pixels.
type _LoadedItem[Metadata] = tuple[Metadata, list[Pixels] | None]


def get_working_short_side(encoder: Encoder) -> int:
    """Return the short side, in pixels, of the working copy that `encoder` reads.

    It depends only on `encoder`, so that features do not depend on which other encoders run in the same job.
    """
    is_cropped = encoder.transform in CROP_TRANSFORMS
    required_side = 2 * encoder.input_size if is_cropped else encoder.input_size
    # The default encoder reads the working copy that `Collection.add` makes.
    is_uncropped_default = encoder.name == DEFAULT_ENCODER.name and not is_cropped
    if required_side < WORKING_SHORT_SIDE or is_uncropped_default:
        return WORKING_SHORT_SIDE
    return max(required_side, HIGH_RESOLUTION_SHORT_SIDE)


def encode_stream[Item, Metadata](
    items: Iterable[Item],
    load_pixels: Callable[[Item, int], tuple[Metadata, Pixels | None]],
    encoders: Sequence[Encoder],
    precision: str | None,
    item_count: int,
) -> Iterator[tuple[Metadata, list[Floats] | None]]:
    """Encode `items` with each of `encoders`. The runtimes are loaded immediately, and the items lazily.

    Args:
        items: The values to pass to `load_pixels`.
        load_pixels: Takes an item and the short side of a working copy, and returns any metadata with the pixels, or
            with None to skip the item. It is called from several threads, once for each side that `encoders` need.
        encoders: The encoders to run.
        precision: The requested precision. An encoder that does not support it on this computer uses its fastest one.
        item_count: The expected number of items, for which the runtimes are tuned.

    Returns:
        For each item in order, its metadata with a feature vector for each encoder, or with None if it was skipped.
        Features other than patch features are rounded to float16, as in storage, so that results are the same for
        stored and newly computed features.
    """
    forward_passes = list(dict.fromkeys(_get_forward_pass(encoder) for encoder in encoders))
    # The transform does not affect the network, so encoders that differ only in it share a cached runtime.
    runtimes = [
        load_runtime(encoder.with_transform("resize"), select_precision(encoder, precision), item_count)
        for encoder in forward_passes
    ]
    batch_size = min(runtime.batch_size for runtime in runtimes)
    stream_count = min(runtime.stream_count for runtime in runtimes)
    short_sides = sorted({get_working_short_side(encoder) for encoder in encoders})

    def load_item(item: Item) -> _LoadedItem[Metadata]:
        """Decode `item`, and apply the transform of each forward pass."""
        working_copies = {}
        for short_side in short_sides:
            metadata, pixels = load_pixels(item, short_side)
            if pixels is None:
                return metadata, None
            working_copies[short_side] = pixels
        inputs = [
            apply_transform(working_copies[get_working_short_side(encoder)], encoder.input_size, encoder.transform)
            for encoder in forward_passes
        ]
        return metadata, inputs

    def encode_group(group: list[_LoadedItem[Metadata]]) -> list[tuple[Metadata, list[Floats] | None]]:
        """Run each forward pass on the pictures in `group` as one batch, and return the result for each item."""
        picture_inputs = [inputs for _, inputs in group if inputs is not None]
        if not picture_inputs:
            return [(metadata, None) for metadata, _ in group]
        batches = zip(*picture_inputs, strict=True)
        outputs = {
            forward_pass: runtime(np.stack(batch))
            for forward_pass, runtime, batch in zip(forward_passes, runtimes, batches, strict=True)
        }
        matrices = [_convert_output_to_features(encoder, outputs[_get_forward_pass(encoder)]) for encoder in encoders]
        picture_features = zip(*matrices, strict=True)
        return [(metadata, None if inputs is None else list(next(picture_features))) for metadata, inputs in group]

    loaded_items = map_in_threads(load_item, items, WORKER_COUNT, buffer_size=WORKER_COUNT + batch_size)
    groups = _group_into_batches(loaded_items, batch_size)
    encoded_groups = map_in_threads(encode_group, groups, stream_count, buffer_size=2 * stream_count)
    return itertools.chain.from_iterable(encoded_groups)


def stack_by_encoder(results: Sequence[list[Floats]], encoders: Sequence[Encoder]) -> FeaturesByEncoder:
    """Stack the per-picture feature lists from `encode_stream` into one matrix for each of `encoders`."""
    return {encoder: np.array([vectors[index] for vectors in results]) for index, encoder in enumerate(encoders)}


def _get_forward_pass(encoder: Encoder) -> Encoder:
    """Return the key of the forward pass of `encoder`, which its feature blocks and its patch features share."""
    return replace(encoder, outputs_patch_features=False)


def _group_into_batches[Metadata](
    loaded_items: Iterable[_LoadedItem[Metadata]], batch_size: int
) -> Iterator[list[_LoadedItem[Metadata]]]:
    """Yield consecutive groups of at most `batch_size` pictures and `MAX_GROUP_SIZE` items. The last may be empty."""
    group: list[_LoadedItem[Metadata]] = []
    picture_count = 0
    for metadata, inputs in loaded_items:
        group.append((metadata, inputs))
        if inputs is not None:
            picture_count += 1
        if picture_count == batch_size or len(group) == MAX_GROUP_SIZE:
            yield group
            group = []
            picture_count = 0
    yield group


def _convert_output_to_features(encoder: Encoder, output: Floats) -> Floats:
    """Return one row for each picture in a network's `output`: its patch features, or else its float16 features.

    Raises:
        SfumatoError: A feature is NaN, or outside the range of float16.
    """
    if encoder.outputs_patch_features:
        return output[:, encoder.block_count :].reshape(len(output), -1)
    features = output
    if output.ndim == 3:
        features = l2_normalize(output[:, : encoder.block_count]).reshape(len(output), -1)
    if not (np.abs(features) < np.finfo(np.float16).max).all():
        raise SfumatoError(f"{encoder} gives features that are not numbers, or too large to store.", "Scale them down.")
    return features.astype(np.float16)
