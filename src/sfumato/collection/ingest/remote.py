"""Crawl IIIF sources, and download their pictures into the collection."""

from pathlib import Path

from sfumato.catalogue.iiif.crawling import CrawlResult, crawl_iiif
from sfumato.catalogue.iiif.downloading import download_picture
from sfumato.catalogue.iiif.fetching import MAX_CONNECTIONS, Fetcher, FetchError
from sfumato.catalogue.iiif.images import RemotePicture
from sfumato.catalogue.iiif.nodes import Node
from sfumato.collection.ingest.encoding import IngestItem
from sfumato.collection.model.locations import get_local_path
from sfumato.progress import track_progress
from sfumato.store.atomic_writes import atomic_write
from sfumato.threads import map_in_threads


def crawl_roots(roots: dict[str, Node | None]) -> CrawlResult:
    """Crawl `roots`, which maps each URL to None, and the path of each saved IIIF document to its content."""
    crawl_result = CrawlResult()
    fetcher = Fetcher()
    with fetcher.client:
        for root, document in roots.items():
            crawl_iiif(fetcher, root, document, crawl_result)
    return crawl_result


def download_pictures(
    crawl_result: CrawlResult, picture_urls: list[str], collection_directory: Path, excluded_urls: set[str]
) -> list[IngestItem]:
    """Download the crawled pictures and `picture_urls`, except those already downloaded or in `excluded_urls`.

    The notes on the downloads are appended to `crawl_result.notes`.

    Returns:
        An item for each picture, and one with a `problem` for each document that could not be crawled.
    """
    pictures = {url: RemotePicture.from_url(url) for url in picture_urls} | crawl_result.pictures
    items = [IngestItem(url, get_local_path(collection_directory, url)) for url in pictures]
    missing_items = [item for item in items if not item.path.is_file() and item.location not in excluded_urls]
    fetcher = Fetcher()

    def download_item(item: IngestItem) -> str | None:
        try:
            with atomic_write(item.path) as temporary_path:
                return download_picture(fetcher, pictures[item.location], temporary_path)
        except FetchError as error:
            item.problem = error.cause
            return None

    with fetcher.client:
        notes = map_in_threads(download_item, missing_items, MAX_CONNECTIONS, buffer_size=8 * MAX_CONNECTIONS)
        crawl_result.notes += [note for note in track_progress(notes, len(missing_items), "Downloading") if note]
    failed_items = [
        IngestItem(url, get_local_path(collection_directory, url), problem=cause)
        for url, cause in crawl_result.failures.items()
    ]
    return items + failed_items
