"""Predictions of user-trained classifiers, for the atlas and the work pages."""

from typing import Any

from sfumato.collection.export.payloads import ColumnPayload
from sfumato.collection.features.feature_store import FeatureStore
from sfumato.collection.features.predictions import predict_collection
from sfumato.collection.model.models import compute_seen_in_training, read_model_cards
from sfumato.collection.model.snapshot import Snapshot
from sfumato.collection.queries.query_images import QueryImage
from sfumato.errors import NotListedError
from sfumato.hints import suggest_listing
from sfumato.recognition.classifier import MODEL_KIND, Classifier
from sfumato.store.model_directories import find_model_directory, list_model_directories

MAX_LABELS = 3


def list_user_classifiers(snapshot: Snapshot) -> list[str]:
    """Return the names of the user-trained classifiers that run on the stored features, with no further encoding."""
    encoder_name = str(snapshot.encoder)
    compatible_names = [
        name
        for name, card in read_model_cards(snapshot.collection_directory).items()
        if card["kind"] == MODEL_KIND and card.get("encoder") == encoder_name
    ]
    shipped_models = list_model_directories(None)
    return [name for name in compatible_names if name not in shipped_models]


def serialize_prediction_column(feature_store: FeatureStore, classifier_name: str) -> ColumnPayload:
    """Return the top label of a classifier for every encoded picture, as a dictionary-encoded column.

    Raises:
        NotListedError: If `classifier_name` is not in `list_user_classifiers`.
    """
    snapshot = feature_store.snapshot
    if classifier_name not in list_user_classifiers(snapshot):
        raise NotListedError(f"There is no classifier named {classifier_name!r}.", suggest_listing("models", "models"))
    prediction = predict_collection(feature_store, classifier_name)
    return {
        "ids": snapshot.images.picture_ids.tolist(),
        "values": prediction.labels,
        "codes": prediction.probabilities.argmax(1).tolist(),
    }


def predict_with_user_classifiers(query_image: QueryImage) -> list[dict[str, Any]]:
    """Classify `query_image` with each classifier of `list_user_classifiers`.

    Returns:
        A dict for each classifier, with its name as `model`, the column that it predicts as `label`, its top `labels`,
        and `trained_on`, which is true if the picture was in its training data.
    """
    snapshot = query_image.snapshot
    row = query_image.row
    results = []
    for name in list_user_classifiers(snapshot):
        classifier = Classifier.load(find_model_directory(name, snapshot.collection_directory))
        prediction = classifier.predict(query_image.load_features(classifier.encoders))
        top_labels = prediction.describe_row(0)["labels"][:MAX_LABELS]
        seen_in_training = row is not None and bool(compute_seen_in_training(snapshot, classifier)[row])
        results.append(
            {"model": name, "label": classifier.card["label"], "labels": top_labels, "trained_on": seen_in_training}
        )
    return results
