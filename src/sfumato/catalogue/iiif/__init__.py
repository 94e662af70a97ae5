"""A client for versions 2 and 3 of the IIIF Presentation and Image APIs, and for plain picture URLs."""
