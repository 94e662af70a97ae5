"""Classifiers that are trained on stored encoder features, and the shipped kind, style and trait models."""
