"""Training and evaluation of classifiers, ensembles and spaces on a collection."""
