"""Zero-shot detection of scans that show the back of a work, a label or a colour chart instead of the work."""

import re
from pathlib import Path

import numpy as np

from sfumato.arrays import Floats, Integers
from sfumato.encoders.encoder import Encoder
from sfumato.encoders.registry import ENCODERS
from sfumato.store.model_directories import ModelArrays, load_model, read_model_card, save_model
from sfumato.store.paths import BUNDLED_MODELS_DIRECTORY

MODEL_KIND = "flags"
# A picture is flagged if its cosine similarity to a flag's prompt exceeds that to every art prompt by this margin.
COSINE_MARGIN = 0.02
# The text prompts for each flag. The art prompts, which raise no flag, are under the empty key.
FLAG_PROMPTS = {
    "verso": [
        "the back of a canvas with wooden stretcher bars",
        "the reverse of a framed painting with labels, tape and hanging wire",
        "the back of a wooden panel painting with a cradle",
    ],
    "label": [
        "a museum inventory label with printed text",
        "a typewritten index card",
        "a scanned page of text",
        "a sticker with a barcode and a number",
    ],
    "colour chart": [
        "a colorchecker calibration target",
        "a kodak color control patches and gray scale strip",
        "an it8 scanner calibration chart",
    ],
    "": [
        "a painting",
        "a portrait",
        "a landscape painting",
        "a framed painting",
        "a drawing",
        "an art print or poster",
        "an abstract painting",
        "a geometric abstract artwork of colored squares or stripes",
        "a minimalist artwork",
        "a monochrome painting on canvas",
        "a sculpture in a gallery",
        "a japanese woodblock print",
        "an illuminated manuscript",
        "a collage",
    ],
}
# A classifier uses these prompts, together with the flags' prompts, to detect pictures that are not works of art.
NON_ART_PROMPTS = [
    "a photograph",
    "a snapshot taken with a phone",
    "a photo of people",
    "a photo of an animal",
    "a photo of a landscape or a street",
    "a close-up photo of an object or a plant",
    "a screenshot",
    "a printed document",
    "a chart or a diagram",
]
# Matches a path whose file name contains a word for the back of a work.
_VERSO_PATTERN = re.compile(r"(?<![a-z])(?:verso|achterzijde|achterkant|r[uü]e?ckseite)(?![a-z])[^\\/]*$")


def build_flag_model(output_directory: Path) -> None:
    """Embed the prompts with the text encoder, and save the embeddings as a model in `output_directory`."""
    from sfumato.encoders.text import encode_texts

    flagged_prompts = [(flag, prompt) for flag, prompts in FLAG_PROMPTS.items() for prompt in prompts]
    flags, prompts = zip(*flagged_prompts, strict=True)
    arrays = {"texts": encode_texts(prompts), "snapshots": encode_texts(NON_ART_PROMPTS)}
    save_model(output_directory, MODEL_KIND, {"flags": flags}, arrays)


def load_art_prompt_embeddings(encoder: Encoder) -> ModelArrays:
    """Return the prompt embeddings "art" and "not_art", each of shape (prompts, dimension).

    The result is empty if `encoder` has no matching text encoder.
    """
    if not (encoder.name.startswith("siglip2-") and encoder.name in ENCODERS):
        return {}
    card, arrays = load_model(BUNDLED_MODELS_DIRECTORY / MODEL_KIND, MODEL_KIND)
    is_art = np.array(card["flags"]) == ""
    return {"art": arrays["texts"][is_art], "not_art": np.vstack([arrays["texts"][~is_art], arrays["snapshots"]])}


def find_nearest_prompt(features: Floats) -> Floats:
    """Return the index of each picture's most similar prompt, shape (pictures, 1), with a margin for art prompts."""
    card, arrays = load_model(BUNDLED_MODELS_DIRECTORY / MODEL_KIND, MODEL_KIND)
    embeddings = arrays["texts"]
    dimension = embeddings.shape[1]
    pooled_features = features[:, :dimension].astype(np.float32).reshape(-1, dimension)
    is_art = np.array(card["flags"]) == ""
    scores = pooled_features @ embeddings.T + COSINE_MARGIN * is_art
    return scores.argmax(axis=1)[:, None]


def resolve_flag_names(prompt_indices: Integers, paths: list[str]) -> list[str | None]:
    """Return each picture's flag, or None. A file name that says "verso" overrides the nearest prompt."""
    prompt_flags = read_model_card(BUNDLED_MODELS_DIRECTORY / MODEL_KIND)["flags"]
    return [
        "verso" if _VERSO_PATTERN.search(path.lower()) else (prompt_flags[index] or None)
        for index, path in zip(prompt_indices.tolist(), paths, strict=True)
    ]
