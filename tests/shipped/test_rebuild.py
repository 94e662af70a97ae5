"""Rebuilding the shipped models from a small synthetic corpus, and the weak labels that the rebuild uses."""

import numpy as np
import pandas as pd
import pytest
import tiny_data

import sfumato
from sfumato.arrays import l2_normalize
from sfumato.encoders import text
from sfumato.recognition.classifier import Classifier
from sfumato.shipped import __main__ as shipped
from sfumato.shipped import corpus, text_embeddings, traits
from sfumato.shipped.corpus import TrainingCorpus, group_painter_names
from sfumato.shipped.weak_labels import STYLE_NAMES, PainterStyles, infer_style_labels


def encode_texts_randomly(texts):
    """Replace the text tower, which would take longer than the rest of the rebuild."""
    return l2_normalize(np.random.default_rng(len(texts[0])).normal(size=(len(texts), 768)))


def test_rebuild_writes_usable_models_and_caches_the_features(gallery, tmp_path, monkeypatch):
    data_directory = tiny_data.write(tmp_path / "data", gallery)
    work_directory = tmp_path / "work"
    output_directory = tmp_path / "models"
    for module in (text, text_embeddings, traits):
        monkeypatch.setattr(module, "encode_texts", encode_texts_randomly)

    shipped.rebuild_models(data_directory, work_directory, output_directory)
    model_names = sorted(path.name for path in output_directory.iterdir())
    assert model_names == ["details", "flags", "kinds", "style", "styles", "traits"]

    [result] = sfumato.classify([gallery / "halftone" / "halftone 9.jpg"], output_directory / "styles")
    assert result["style"] == "Pop Art"
    assert Classifier.load(output_directory / "styles").card["painters"]["Baroque"] == 2

    paths = [gallery / "dots" / "dots 8.jpg", gallery / "dots" / "dots 9.jpg", gallery / "facets" / "facets 9.jpg"]
    anchor, positive, negative = sfumato.embed(paths, output_directory / "style")
    assert np.linalg.norm(anchor - positive) < np.linalg.norm(anchor - negative)

    # A cache miss would call `encode_augmented`, and fail.
    monkeypatch.setattr(corpus, "encode_augmented", None)
    training_corpus = corpus.load_training_corpus(data_directory, work_directory)
    is_augmented = (training_corpus.augmented_features != training_corpus.features).any(axis=1)
    assert 0.4 < is_augmented.mean() < 0.9


def test_spellings_of_one_painter_share_a_group():
    names = ["francisco-goya", "Francisco José de Goya", "Francisco Zurbarán", ""]
    goya_slug_group, goya_group, zurbaran_group, anonymous_group = group_painter_names(names).tolist()
    assert goya_slug_group == goya_group
    assert goya_group != zurbaran_group
    assert anonymous_group == -1


@pytest.mark.parametrize(
    ("painter", "years", "country", "expected_soft_label", "expected_hard_label"),
    [
        ("Sir Tom Late", (1780, 1780), "United Kingdom", "Rococo", "Rococo"),
        ("Sir Tom Late", (1827, 1827), "United Kingdom", "Romanticism", None),
        ("Agnolo Bronzino", (1545, 1545), "Italy", "Mannerism", "Mannerism"),
        ("", (1470, 1470), "Italy", "Early Renaissance", None),
        ("", (1470, 1470), "Belgium", "Northern Renaissance", None),
        ("", (1700, 1799), "France", None, None),
    ],
)
def test_weak_label_is_inferred_from_painter_date_and_country(
    write_text_file, painter, years, country, expected_soft_label, expected_hard_label
):
    painters_path = write_text_file("artist,movement,styles,slug\nTom Late,Rococo,Rococo;Romanticism,tom-late")
    record = {
        "set": "portraits",
        "painter": painter,
        "start": float(years[0]),
        "end": float(years[1]),
        "country": country,
        "style": "",
        "source": "",
        "artist_qualifier": "",
    }
    labels = infer_style_labels(TrainingCorpus(pd.DataFrame([record]), None, None), PainterStyles(painters_path))
    top_soft_label = STYLE_NAMES[labels.soft_labels.argmax()] if labels.soft_labels.any() else None
    hard_label_index = labels.hard_labels[0]
    hard_label = None if hard_label_index == -1 else STYLE_NAMES[hard_label_index]
    assert top_soft_label == expected_soft_label
    assert hard_label == expected_hard_label
