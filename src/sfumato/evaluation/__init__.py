"""Evaluation metrics, leakage-free data splits, and near-duplicate verification."""
