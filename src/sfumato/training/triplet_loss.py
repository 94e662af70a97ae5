"""The triplet loss in equations 1 and 2 of the portrait paper."""

import torch


def compute_triplet_loss(
    anchor: torch.Tensor, positive: torch.Tensor, negative: torch.Tensor, margin: float, weight: float = 1.0
) -> torch.Tensor:
    """Return `weight` times the hinge loss, averaged over only those triplets that violate `margin`."""
    violations = (compute_distance_difference(anchor, positive, negative) + margin).relu()
    return weight * violations.sum() / (violations > 0).sum().clamp(min=1)


def compute_distance_difference(anchor: torch.Tensor, positive: torch.Tensor, negative: torch.Tensor) -> torch.Tensor:
    """Return, for each row, the squared distance from `anchor` to `positive` minus that to `negative`."""
    positive_distances = (anchor - positive).float().square().sum(1)
    negative_distances = (anchor - negative).float().square().sum(1)
    return positive_distances - negative_distances


def compute_triplet_metrics(vectors: torch.Tensor, margin: float, weight: float) -> dict[str, torch.Tensor]:
    """Return the loss ("triplet") and the fraction of triplets whose positive is not the nearer one ("error").

    `vectors` has shape (3 * triplet_count, dimension), with consecutive rows for each anchor, positive and negative.
    """
    anchor, positive, negative = vectors.view(-1, 3, vectors.shape[1]).unbind(1)
    return {
        "triplet": compute_triplet_loss(anchor, positive, negative, margin, weight),
        "error": (compute_distance_difference(anchor, positive, negative) >= 0).float().mean(),
    }
