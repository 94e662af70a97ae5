"""Download pretrained weights, and cache the files that are derived from them."""
