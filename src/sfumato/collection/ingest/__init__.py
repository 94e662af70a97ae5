"""Import picture files, catalogues and IIIF manifests into a collection."""
