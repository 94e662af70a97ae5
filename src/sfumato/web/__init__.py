"""The web app: a JSON API over `Collection`, and the static pages that call it."""
