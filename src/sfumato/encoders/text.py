"""Encode text as vectors in the space of SigLIP's pooled picture features."""

import functools
import threading
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from safetensors import safe_open
from safetensors.numpy import load_file

from sfumato.arrays import Floats, l2_normalize
from sfumato.encoders.weights.cache import TENSORS_FILENAME, ensure_prepared, is_prepared, save_tensors
from sfumato.encoders.weights.checkpoint import TOKENIZER_FILENAME
from sfumato.encoders.weights.int8 import MAX_QUANTISED_WEIGHT, Tensors
from sfumato.encoders.weights.parts import BYTES_PER_MEGABYTE, TEXT_MODEL_PART, VOCABULARY_PART, get_siglip_part
from sfumato.progress import log_status

TEXT_ENCODER_NAME = "siglip2-text"
TEXT_SEQUENCE_LENGTH = 64
TOKEN_EMBEDDINGS_KEY = "text_model.embeddings.token_embedding.weight"
# The token embeddings are cached in shards of this many rows.
ROWS_PER_SHARD = 16_000
# They are quantised to int8, with one scale for each group of this many values.
QUANTISATION_GROUP_SIZE = 16

# Without this lock, a search that arrives while the app is warming up would load a second copy of the model.
_load_lock = threading.Lock()


def encode_texts(texts: Sequence[str]) -> Floats:
    """Return a unit vector for each of `texts`. The first call on a computer downloads the text model."""
    with _load_lock:
        tower = _get_text_tower()
    return l2_normalize(np.concatenate([tower(text) for text in texts]))


def load_text_model() -> None:
    """Load the text model in advance, so that the next call of `encode_texts` does not wait for it."""
    with _load_lock:
        _get_text_tower()


def estimate_download_megabytes() -> int:
    """Return an upper bound on the megabytes that the next call of `encode_texts` will download."""
    if is_prepared(TEXT_ENCODER_NAME):
        return 0
    parts = [get_siglip_part(TEXT_MODEL_PART), get_siglip_part(VOCABULARY_PART)]
    missing_bytes = sum(part.size for part in parts if not part.has_local_checkpoint())
    return round(missing_bytes / BYTES_PER_MEGABYTE)


class _OpenVinoTextTower:
    """SigLIP's tokenizer and text tower, compiled by OpenVINO. Token embeddings are read from disk on demand."""

    def __init__(self) -> None:
        # These imports are local, so that `estimate_download_megabytes` loads neither tokenizers nor OpenVINO.
        from tokenizers import Tokenizer

        from sfumato.encoders.openvino_graphs import get_graph_path, load_graph_with_weights
        from sfumato.encoders.openvino_runtime import compile_model, get_core

        self._directory = ensure_prepared(TEXT_ENCODER_NAME, _prepare_text_model)
        self._tokenizer = Tokenizer.from_file(str(self._directory / TOKENIZER_FILENAME))
        self._tokenizer.enable_truncation(TEXT_SEQUENCE_LENGTH)
        self._tokenizer.enable_padding(length=TEXT_SEQUENCE_LENGTH, pad_id=0, pad_token="<pad>")
        tensors = load_file(self._directory / TENSORS_FILENAME)
        model = load_graph_with_weights(get_core(), get_graph_path(TEXT_ENCODER_NAME), tensors)
        self._model = compile_model(model, "f32", batch_size=1, use_streams=False)

    def __call__(self, text: str) -> Floats:
        """Return the unnormalised vector of `text`, with shape (1, dimension)."""
        # The model was trained on lowercase text that is padded to the full sequence length.
        token_ids = self._tokenizer.encode(text.lower()).ids
        embedding_by_id = {token_id: self._read_token_embedding(token_id) for token_id in set(token_ids)}
        batch = np.array([[embedding_by_id[token_id] for token_id in token_ids]])
        return self._model.create_infer_request().infer(batch)[0]

    def _read_token_embedding(self, token_id: int) -> Floats:
        """Read the embedding of `token_id` from its shard, and dequantise it."""
        shard_index, row = divmod(token_id, ROWS_PER_SHARD)
        with safe_open(_get_shard_path(self._directory, shard_index), "numpy") as shard:
            quantised_groups = shard.get_slice("rows")[row]
            scales = shard.get_slice("steps")[row].astype(np.float32)
            return (quantised_groups * scales).ravel()


_get_text_tower = functools.cache(_OpenVinoTextTower)


def _get_shard_path(directory: Path, shard_index: int) -> Path:
    """Return the path of a shard of the token embeddings."""
    return directory / f"tokens-{shard_index}.safetensors"


def _prepare_text_model(directory: Path) -> None:
    """Write the tokenizer, the int8 token embeddings and the other weights in float16, then delete the downloads."""
    tensors = get_siglip_part(TEXT_MODEL_PART).open_verified()
    vocabulary = get_siglip_part(VOCABULARY_PART).open_verified()
    log_status("Preparing the text model for this computer (seconds, once)")
    (directory / TOKENIZER_FILENAME).write_bytes(vocabulary.read_bytes())
    token_count = tensors.get_row_count(TOKEN_EMBEDDINGS_KEY)
    for shard_index, first_row in enumerate(range(0, token_count, ROWS_PER_SHARD)):
        embeddings = tensors.read_rows(TOKEN_EMBEDDINGS_KEY, first_row, ROWS_PER_SHARD)
        save_tensors(_quantise_embeddings(embeddings), _get_shard_path(directory, shard_index))
    half_tensors = {name: tensors[name].astype(np.float16) for name in tensors if name != TOKEN_EMBEDDINGS_KEY}
    save_tensors(half_tensors, directory / TENSORS_FILENAME)
    tensors.part.download_path.unlink(missing_ok=True)
    vocabulary.part.download_path.unlink(missing_ok=True)


def _quantise_embeddings(embeddings: Floats) -> Tensors:
    """Return the tensors of a shard: the int8 values of `embeddings` ("rows"), and each group's scale ("steps")."""
    groups = embeddings.reshape(len(embeddings), -1, QUANTISATION_GROUP_SIZE)
    max_magnitudes = np.abs(groups).max(axis=2, keepdims=True)
    scales = (max_magnitudes / MAX_QUANTISED_WEIGHT).clip(np.finfo(np.float16).tiny).astype(np.float16)
    return {"rows": (groups / scales).round().astype(np.int8), "steps": scales}
