"""Traverse IIIF collections breadth-first, collecting the tables and pictures of their manifests."""

from dataclasses import dataclass, field
from typing import Any

from sfumato.catalogue.iiif.fetching import MAX_CONNECTIONS, Fetcher, FetchError, UnexpectedPictureError
from sfumato.catalogue.iiif.images import RemotePicture
from sfumato.catalogue.iiif.manifests import Manifest, parse_manifest
from sfumato.catalogue.iiif.nodes import Node, get_node_id, get_node_type, to_list
from sfumato.catalogue.table import Table
from sfumato.errors import SfumatoError
from sfumato.pictures.discovery import PICTURE_SUFFIXES, is_url
from sfumato.progress import track_progress
from sfumato.threads import map_in_threads

MAX_NESTING_DEPTH = 10
MAX_DOCUMENTS = 1_000_000
MAX_PAGES = 10_000

_RESULT_BUFFER_SIZE = 8 * MAX_CONNECTIONS

# The URLs to read next, each with its document if that is already available.
_Frontier = dict[str, Node | None]


@dataclass
class CrawlResult:
    """The accumulated result of one or more calls to `crawl_iiif`.

    Attributes:
        tables: The table of each manifest.
        pictures: The pictures to download, by the URL under which each is stored.
        failures: The cause for each URL inside a collection or a list that could not be read.
        visited_urls: The documents and pages that were visited, which are not read again.
        notes: Messages for the user.
    """

    tables: list[Table] = field(default_factory=list)
    pictures: dict[str, RemotePicture] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)
    visited_urls: set[str] = field(default_factory=set)
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class _CollectionContents:
    """The members of a IIIF collection, the URLs of its pages, and the cause for a page that could not be read."""

    members: list[Any]
    page_urls: set[str]
    failures: dict[str, str]


def crawl_iiif(fetcher: Fetcher, root_url: str, saved_document: Node | None, crawl_result: CrawlResult) -> None:
    """Add everything that `root_url` leads to to `crawl_result`. A document below the root may fail without an error.

    Args:
        fetcher: The HTTP client.
        root_url: The URL of a collection, a manifest or a picture, or the path of `saved_document`.
        saved_document: The root document, or None to fetch it.
        crawl_result: The result to update in place.

    Raises:
        FetchError: The root cannot be read, or leads to too many or too deeply nested documents.
    """
    frontier: _Frontier = {root_url: saved_document}
    for _ in range(MAX_NESTING_DEPTH + 1):
        frontier = _crawl_level(fetcher, root_url, frontier, crawl_result)
        if not frontier:
            return
    raise FetchError(root_url, f"nests collections over {MAX_NESTING_DEPTH} deep; add an inner one")


def _crawl_level(fetcher: Fetcher, root_url: str, frontier: _Frontier, crawl_result: CrawlResult) -> _Frontier:
    """Read the unvisited documents of `frontier` concurrently into `crawl_result`, and return their members."""
    pending = {url: document for url, document in frontier.items() if url not in crawl_result.visited_urls}
    crawl_result.visited_urls.update(pending)
    if len(crawl_result.visited_urls) > MAX_DOCUMENTS:
        raise FetchError(root_url, f"leads to over {MAX_DOCUMENTS:,} documents; add its parts one at a time")
    results = map_in_threads(
        lambda url: _read_document(fetcher, url, pending[url]), pending, MAX_CONNECTIONS, _RESULT_BUFFER_SIZE
    )
    next_frontier: _Frontier = {}
    for url, result in zip(pending, track_progress(results, len(pending), "Reading manifests"), strict=True):
        if isinstance(result, FetchError):
            if url == root_url:
                raise result
            crawl_result.failures[url] = result.cause
        elif isinstance(result, Manifest):
            if result.table:
                crawl_result.tables.append(result.table)
            crawl_result.pictures |= {picture.url: picture for picture in result.pictures}
            crawl_result.notes += result.notes
        else:
            next_frontier |= {get_node_id(member): _get_embedded_document(member) for member in result.members}
            crawl_result.visited_urls |= result.page_urls
            crawl_result.failures |= result.failures
    return next_frontier


def _read_document(fetcher: Fetcher, url: str, document: Node | None) -> Manifest | _CollectionContents | FetchError:
    """Parse `document`, fetching it from `url` if it is None. An error is returned instead of raised."""
    if url.lower().endswith(tuple(PICTURE_SUFFIXES)) and not document:
        return Manifest(None, [RemotePicture.from_url(url)])
    try:
        document = document or fetcher.fetch_document(url)
        if "iiif.io/api/image" in str(document.get("protocol")):
            return Manifest(None, [RemotePicture(url, url, url.removesuffix("/info.json"))])
        if get_node_type(document) == "Manifest":
            manifest = parse_manifest(url, document)
            return manifest if manifest.pictures else FetchError(url, "holds no pictures; check the manifest")
        if get_node_type(document) != "Collection":
            return FetchError(url, "is not a IIIF manifest or collection; check the URL")
        return _read_collection(fetcher, url, document)
    except UnexpectedPictureError:
        return Manifest(None, [RemotePicture.from_url(url)])
    except FetchError as error:
        return error
    except SfumatoError as error:
        # A size limit. The stored cause includes the hint, which is the same in every interface.
        return FetchError(url, str(error).removeprefix(url).lstrip(", "))
    except RecursionError:
        return FetchError(url, "nests too deep; check the manifest")


def _read_collection(fetcher: Fetcher, url: str, document: Node) -> _CollectionContents:
    """Return the members of a collection, from all its pages up to the first that fails."""
    contents = _CollectionContents(members=_list_members(document), page_urls={url}, failures={})
    while page := _get_next_page(document):
        page_url = get_node_id(page)
        if page_url in contents.page_urls:
            break
        contents.page_urls.add(page_url)
        if len(contents.page_urls) > MAX_PAGES:
            raise FetchError(url, f"has over {MAX_PAGES:,} pages; add its parts one at a time")
        try:
            document = _get_embedded_document(page) or fetcher.fetch_document(page_url)
        except FetchError as error:
            if not is_url(page_url):
                raise FetchError(url, "names a page that is no URL; check the collection") from error
            contents.failures[page_url] = f"{error.cause}. Pages after this one were not reached"
            break
        contents.members.extend(_list_members(document))
    return contents


def _get_next_page(document: Node) -> Any:
    """Return the next page of a version 2 collection, or None: `next` on a page, or `first` if it has no members."""
    if next_page := document.get("next"):
        return next_page
    return None if _list_members(document) else document.get("first")


def _list_members(collection: Node) -> list[Any]:
    """Return the members of `collection` whose id is a URL. Each is an object or a bare URL."""
    keys = ("items", "members", "collections", "manifests")
    return [member for key in keys for member in to_list(collection.get(key)) if is_url(get_node_id(member))]


def _get_embedded_document(node: Any) -> Node | None:
    """Return `node` if it has its content inline, or None if it is a reference that must be fetched."""
    return node if isinstance(node, dict) and (_list_members(node) or node.get("sequences")) else None
