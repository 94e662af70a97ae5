"""The writers of derived data. A function that may store any takes a `FeatureStore` or a `Database`."""
