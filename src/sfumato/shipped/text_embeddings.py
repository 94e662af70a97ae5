"""Embed the prompts. The embeddings are built into the models, so classification does not need the text tower."""

from pathlib import Path

from sfumato.arrays import Floats, l2_normalize
from sfumato.encoders.text import encode_texts
from sfumato.recognition.kinds.prompt_classes import PROMPT_CLASSES
from sfumato.recognition.styles.names import STYLES, build_style_prompts
from sfumato.store.cache import Cache


def embed_class_prompts(work_directory: Path) -> Floats:
    """Return a unit vector for each of `PROMPT_CLASSES`, cached in `work_directory`."""
    prompts = [prompt_class.prompt for prompt_class in PROMPT_CLASSES]
    return Cache(work_directory).get_or_compute_array("sorts", prompts, lambda: encode_texts(prompts))


def embed_style_prompts(work_directory: Path) -> Floats:
    """Return the normalised mean of each style's prompt embeddings, in the order of the style names."""
    prompts = [prompt for style in sorted(STYLES.values()) for prompt in build_style_prompts(style)]
    embeddings = Cache(work_directory).get_or_compute_array("styles", prompts, lambda: encode_texts(prompts))
    embeddings_by_style = embeddings.reshape(len(STYLES), -1, embeddings.shape[1])
    return l2_normalize(embeddings_by_style.mean(axis=1))
