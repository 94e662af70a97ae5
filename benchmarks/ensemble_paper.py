"""Reproduce the ensemble paper's tables on styles16, and evaluate newer encoders.

Trained models stay in the collection, so a second run resumes.
"""

from typing import Any

from common import (
    SFUMATO_COMMAND,
    STYLES16,
    WIKIART_EXTRA,
    WORK_DIRECTORY,
    build_collection,
    print_table,
    run_sections,
    run_timed,
    select_by_mode,
)

from sfumato import Collection

SMOKE_TEST_ENCODER = "resnet18.a1_in1k:64"
# The paper also has VGG19 and ResNet152, whose weights could not be downloaded.
PAPER_ENCODERS = ["vgg16", "resnet50", "densenet121", "densenet201", "inception_v3", "inception_resnet_v2"]
# The number of pictures on which networks are fine-tuned and validated.
SUBSET_SIZE = 2400


def build_styles16_collection() -> Collection:
    """Return the collection of styles16, whose catalogue has the columns `style` and `split`."""
    return build_collection("styles16", STYLES16)


def compare_architectures() -> None:
    """Print Table IV, which compares frozen networks."""
    encoders = select_by_mode(PAPER_ENCODERS, [SMOKE_TEST_ENCODER])
    print_table("Table IV", build_styles16_collection().table(4, "style", encoders=encoders, split_column="split"))


def compare_ensembles() -> None:
    """Print Table V, which compares ways to combine the paper's five members."""
    print_table("Table V", build_styles16_collection().table(5, "style", split_column="split"))


def compare_fine_tuning_options() -> None:
    """Print Tables III and I, which compare augmentation levels, and resizing with cropping."""
    extra_options: dict[str, Any] = select_by_mode({}, {"fine_tune": 1})
    for table_number in (3, 1):
        table = build_styles16_collection().table(
            table_number,
            "style",
            encoders=[select_by_mode("densenet121:128", SMOKE_TEST_ENCODER)],
            epochs=select_by_mode(5, 1),
            learning_rate=2e-4,
            split_column="split",
            limit=SUBSET_SIZE,
            **extra_options,
        )
        print_table(f"Table {table_number}", table)


def evaluate_fine_tuned_inception() -> None:
    """Compare Inception-V3 when frozen and when fine-tuned end to end."""
    collection = build_styles16_collection()
    encoder = select_by_mode("inception_v3", SMOKE_TEST_ENCODER)
    [frozen_model] = collection.table(4, "style", encoders=[encoder], split_column="split", limit=SUBSET_SIZE)["model"]
    if "inception-tuned" not in collection.cards():
        collection.train_classifier(
            "style",
            "inception-tuned",
            encoder=encoder,
            fine_tune="all",
            augment=1,
            epochs=select_by_mode(3, 1),
            split_column="split",
            limit=SUBSET_SIZE,
        )
    print_table("Frozen and fine-tuned", collection.evaluate(frozen_model, "inception-tuned").scores)


def evaluate_default_classifier() -> None:
    """Train and evaluate a classifier with the default encoder and head."""
    collection = build_styles16_collection()
    collection.train_classifier("style", "default", split_column="split")
    print_table("The default encoder and head", collection.evaluate("default").scores)


def evaluate_best_ensemble() -> None:
    """Compare the preset `best` with its members and with the paper's ensemble."""
    collection = build_styles16_collection()
    collection.train_ensemble("paper", preset="paper5", label="style", split_column="split")
    card = collection.train_ensemble("best", preset="best", label="style", split_column="split")
    members = [step["member"] for step in card["selection"]]
    evaluation = collection.evaluate("best", *members, "paper", report=WORK_DIRECTORY / "best.html")
    print_table("The best stack", evaluation.scores)


def time_classifier_training() -> None:
    """Print the time and peak memory of `train classifier` with each head, on all of WikiArt."""
    collection = build_collection("wikiart", STYLES16, WIKIART_EXTRA)
    for head in ("kernel", "linear"):
        arguments = ["train", "classifier", "--label", "style", "--name", "timed", "--head", head]
        result = run_timed(*SFUMATO_COMMAND, *arguments, "--collection", collection.path)
        print(f"train classifier --head {head}: {result.seconds:.0f} s, {result.peak_gigabytes:.2f} GB")


if __name__ == "__main__":
    run_sections(
        {
            "architectures": compare_architectures,
            "ensembles": compare_ensembles,
            "tuning": compare_fine_tuning_options,
            "inception": evaluate_fine_tuned_inception,
            "default": evaluate_default_classifier,
            "best": evaluate_best_ensemble,
            "speed": time_classifier_training,
        }
    )
