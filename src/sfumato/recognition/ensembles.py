"""Ensembles of trained classifiers: greedy forward selection of members, and cross-validated fusion."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from sfumato.arrays import Floats, Integers
from sfumato.evaluation.splits import Mask, make_folds
from sfumato.recognition.calibration import compute_scheme_weights
from sfumato.recognition.classifier import (
    LEAVE_ARTIST_OUT,
    LEAVE_WORK_OUT,
    TRAINED_ON,
    TRAINING_RECORD_KEYS,
    Classifier,
)
from sfumato.recognition.fitting import summarize_out_of_fold
from sfumato.recognition.fusion import fuse_probabilities
from sfumato.recognition.stacking import fit_fusion

FOLD_COUNT = 5
# A member is selected if it lowers the mean log loss by more than this many standard errors, and by more than
# `MIN_LOSS_REDUCTION`.
Z_THRESHOLD = 2.0
MIN_LOSS_REDUCTION = 1e-3


@dataclass(frozen=True)
class OutOfFoldPredictions:
    """The out-of-fold probabilities of several classifiers for the same pictures.

    Attributes:
        probabilities: For each cross-validation scheme, shape (members, pictures, labels). `LEAVE_WORK_OUT` is first.
        labels: The true label indices, shape (pictures,).
        short_hashes: Shape (pictures,).
        groups: For each scheme, the group ids, shape (pictures,). The rows of a group were held out together.
    """

    probabilities: dict[str, Floats]
    labels: Integers
    short_hashes: Integers
    groups: dict[str, Integers]

    def select_members(self, member_indices: Sequence[int]) -> OutOfFoldPredictions:
        """Return the predictions of the members at `member_indices`, in that order."""
        selected = {scheme: array[list(member_indices)] for scheme, array in self.probabilities.items()}
        return OutOfFoldPredictions(selected, self.labels, self.short_hashes, self.groups)

    def concatenate_schemes(self, rows: Mask | slice = slice(None)) -> tuple[Floats, Integers, Integers, Floats]:
        """Concatenate `rows` of every scheme, so that a fusion is fitted for both known and unseen artists.

        Returns:
            The probabilities, shape (members, schemes * rows, labels), and the labels, the group ids of the last
            (coarsest) scheme and the sample weights, each of shape (schemes * rows,).
        """
        schemes = list(self.probabilities)
        coarsest_groups = self.groups[schemes[-1]][rows]
        return (
            np.concatenate([array[:, rows] for array in self.probabilities.values()], axis=1),
            np.tile(self.labels[rows], len(schemes)),
            np.tile(coarsest_groups, len(schemes)),
            compute_scheme_weights(len(schemes), len(coarsest_groups)),
        )


class _SubsetScore(NamedTuple):
    """The performance of the fusion of a subset of the members."""

    # The log loss of each picture, averaged over the schemes.
    losses: Floats
    # The leave-work-out accuracy.
    accuracy: float


def run_forward_selection(out_of_fold: OutOfFoldPredictions, fusion: str) -> list[dict[str, Any]]:
    """Select members by greedy forward selection, until no candidate lowers the log loss significantly.

    Returns:
        One row for each member, the selected ones first. It holds the member's index ("member"), whether it was
        selected ("kept"), its own accuracy ("alone"), the accuracy and log loss when it joins the members selected
        before it ("together", "loss"), and the change in accuracy ("adds", None for the first member).
    """
    pending = list(range(len(out_of_fold.probabilities[LEAVE_WORK_OUT])))
    single_scores = {member: _score_subset(out_of_fold, [member], fusion) for member in pending}
    selected: list[int] = []
    report_rows: list[dict[str, Any]] = []
    baseline: _SubsetScore | None = None
    while pending:
        if selected:
            scores = {member: _score_subset(out_of_fold, [*selected, member], fusion) for member in pending}
        else:
            scores = single_scores
        ranked = sorted(pending, key=lambda member: scores[member].losses.mean())
        best_member = ranked[0]
        is_selected = baseline is None or _is_significant_reduction(baseline.losses - scores[best_member].losses)
        # If the best candidate is rejected, so are all the others, which ends the loop.
        decided_members = [best_member] if is_selected else ranked
        for member in decided_members:
            score = scores[member]
            pending.remove(member)
            report_rows.append(
                {
                    "member": member,
                    "kept": is_selected,
                    "alone": round(single_scores[member].accuracy, 4),
                    "together": round(score.accuracy, 4),
                    "adds": None if baseline is None else round(score.accuracy - baseline.accuracy, 4),
                    "loss": round(float(score.losses.mean()), 4),
                }
            )
        selected.append(best_member)
        baseline = scores[best_member]
    return report_rows


def _score_subset(out_of_fold: OutOfFoldPredictions, member_indices: list[int], fusion: str) -> _SubsetScore:
    """Fit a fusion without dense layers to the members at `member_indices`, and score it on the same rows."""
    member_probabilities, labels, groups, weights = out_of_fold.select_members(member_indices).concatenate_schemes()
    fusion_arrays = fit_fusion(member_probabilities, labels, groups, weights, fusion, layer_count=0, seed=0)
    probabilities = fuse_probabilities(member_probabilities, fusion, fusion_arrays)
    picture_count = len(out_of_fold.labels)
    losses = -np.log(probabilities[np.arange(len(labels)), labels] + 1e-9).reshape(-1, picture_count)
    is_correct = probabilities.argmax(axis=1) == labels
    return _SubsetScore(losses.mean(axis=0), float(is_correct[:picture_count].mean()))


def _is_significant_reduction(loss_reductions: Floats) -> bool:
    """Return whether the per-picture `loss_reductions` pass a one-sided paired z-test."""
    significance_bound = Z_THRESHOLD * loss_reductions.std() / len(loss_reductions) ** 0.5
    return bool(loss_reductions.mean() > max(significance_bound, MIN_LOSS_REDUCTION))


def fit_ensemble(
    members: Mapping[str, Classifier], out_of_fold: OutOfFoldPredictions, fusion: str, layer_count: int, seed: int
) -> Classifier:
    """Fit a fusion to the out-of-fold predictions of `members`, and return the ensemble as one classifier.

    The metrics and the conformal threshold on its card come from cross-validating the fusion itself.
    """
    class_names = next(iter(members.values())).labels
    fused_out_of_fold = _cross_validate_fusion(out_of_fold, fusion, layer_count, seed)
    card, arrays = summarize_out_of_fold(fused_out_of_fold, out_of_fold.labels, class_names, out_of_fold.short_hashes)
    arrays |= fit_fusion(*out_of_fold.concatenate_schemes(), fusion, layer_count, seed)
    for index, member in enumerate(members.values()):
        arrays |= {f"{index}/{key}": array for key, array in member.arrays.items() if key not in TRAINING_RECORD_KEYS}
    training_hashes = [out_of_fold.short_hashes, *(member.arrays[TRAINED_ON] for member in members.values())]
    arrays[TRAINED_ON] = np.unique(np.concatenate(training_hashes))
    card |= {
        "trained_on": len(arrays[TRAINED_ON]),
        "fusion": fusion,
        "layers": layer_count,
        "members": [{"name": name, **member.card} for name, member in members.items()],
    }
    return Classifier(card, arrays, [member.encoders[0] for member in members.values()])


def _cross_validate_fusion(
    out_of_fold: OutOfFoldPredictions, fusion: str, layer_count: int, seed: int
) -> dict[str, Floats]:
    """Return each scheme's fused probabilities, shape (pictures, labels), from grouped k-fold cross-validation."""
    coarsest_groups = out_of_fold.groups.get(LEAVE_ARTIST_OUT, out_of_fold.groups[LEAVE_WORK_OUT])
    folds = make_folds(out_of_fold.labels, coarsest_groups, FOLD_COUNT, seed)
    fused = {scheme: np.empty_like(array[0]) for scheme, array in out_of_fold.probabilities.items()}
    for fold in np.unique(folds):
        test_mask = folds == fold
        fusion_arrays = fit_fusion(*out_of_fold.concatenate_schemes(~test_mask), fusion, layer_count, seed)
        for scheme, member_probabilities in out_of_fold.probabilities.items():
            fused[scheme][test_mask] = fuse_probabilities(member_probabilities[:, test_mask], fusion, fusion_arrays)
    return fused
