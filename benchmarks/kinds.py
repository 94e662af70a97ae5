"""Cross-validate the predictions of kind and tradition, and the decision whether to assign a style."""

import numpy as np
import pandas as pd
from common import DATA_DIRECTORY, WORK_DIRECTORY, run_sections, select_by_mode

from sfumato.recognition.kinds.model import select_top_kinds, select_top_traditions
from sfumato.recognition.kinds.prompt_classes import FAMILY_BY_KIND
from sfumato.recognition.styles.gating import compute_style_mask
from sfumato.shipped.corpus import TrainingCorpus, load_training_corpus
from sfumato.shipped.kinds import build_kind_labels, build_kind_model
from sfumato.shipped.text_embeddings import embed_class_prompts


def predict_out_of_fold(corpus: TrainingCorpus, fold_ids: np.ndarray) -> pd.DataFrame:
    """Return the labels and out-of-fold predictions of the pictures, ordered by fold.

    A picture whose fold is -1 is in every training set, and has no row in the result.
    """
    text_embeddings = embed_class_prompts(WORK_DIRECTORY)
    fold_tables = []
    for fold_id in np.unique(fold_ids[fold_ids >= 0]):
        test_corpus = corpus.select_rows(fold_ids == fold_id)
        model = build_kind_model(corpus.select_rows(fold_ids != fold_id), text_embeddings)
        probabilities = model.predict_probabilities(test_corpus.features)
        kinds = select_top_kinds(probabilities)
        traditions = select_top_traditions(probabilities)
        fold_table = build_kind_labels(test_corpus).assign(
            predicted_kind=kinds.labels,
            predicted_tradition=traditions.labels,
            has_style=compute_style_mask(kinds, traditions),
            **test_corpus.frame[["set", "source", "style"]],
        )
        fold_tables.append(fold_table)
    table = pd.concat(fold_tables, ignore_index=True)
    return table.assign(predicted_family=table["predicted_kind"].replace(FAMILY_BY_KIND))


def report_rates_by_group(title: str, mask: pd.Series, groups: pd.Series) -> None:
    """Print the count and the fraction of true values of `mask` in each group."""
    rates = [f"{name} {values.sum()} of {len(values)} ({values.mean():.1%})" for name, values in mask.groupby(groups)]
    print(f"{title}:", "; ".join(rates))


def report_tradition_recall(table: pd.DataFrame) -> None:
    """Print the recall of each tradition. An empty prediction counts as "other"."""
    labelled = table[table["tradition"] != ""]
    is_correct = labelled["predicted_tradition"].replace("", "other") == labelled["tradition"]
    report_rates_by_group("Tradition", is_correct, labelled["tradition"])


def report_style_rates(table: pd.DataFrame) -> None:
    """Print the fraction that is assigned a style: by tradition for paintings, and by family for the rest."""
    groups = table["family"].where(table["family"] != "painting", table["tradition"])
    report_rates_by_group("Given a style", table["has_style"], groups)


def evaluate_by_artist() -> None:
    """Cross-validate with ten folds that are grouped by artist."""
    corpus = load_training_corpus(DATA_DIRECTORY, WORK_DIRECTORY)
    fold_ids = pd.factorize(corpus.frame["group"])[0] % select_by_mode(10, 2)
    table = predict_out_of_fold(corpus, fold_ids)

    museum = table[table["set"] == "museum"]
    is_family_correct = museum["predicted_family"] == museum["family"]
    report_rates_by_group("Kind", is_family_correct, museum["family"])
    print(f"Mean over the families: {is_family_correct.groupby(museum['family']).mean().mean():.1%}")
    specific = museum[(museum["predicted_kind"] != museum["predicted_family"]) & (museum["kind"] != "object")]
    kind_accuracy = (specific["predicted_kind"] == specific["kind"]).mean()
    print(f"Where it names a kind within a family: {kind_accuracy:.1%} of {len(specific)}")
    report_tradition_recall(museum)
    report_style_rates(museum)

    non_museum = table[table["set"] != "museum"]
    groups = non_museum["set"].mask(non_museum["style"] == "Ukiyo_e", "Ukiyo-e")
    report_rates_by_group("Given a style", non_museum["has_style"], groups)


def evaluate_by_source() -> None:
    """Cross-validate with one source held out at a time.

    Each tradition comes almost entirely from one source, so its predictions then depend mainly on the text prompts.
    """
    corpus = load_training_corpus(DATA_DIRECTORY, WORK_DIRECTORY)
    fold_ids = pd.factorize(corpus.frame["source"].replace("", None))[0]
    table = predict_out_of_fold(corpus, fold_ids)
    report_rates_by_group("Kind, the source left out", table["predicted_family"] == table["family"], table["family"])
    report_tradition_recall(table)
    report_style_rates(table)


if __name__ == "__main__":
    run_sections({"by_artist": evaluate_by_artist, "by_source": evaluate_by_source})
