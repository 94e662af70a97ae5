"""Adding pictures from IIIF manifests and URLs, which a mock server on the loopback interface serves."""

import io
import itertools
import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from sfumato import SfumatoError
from sfumato.catalogue.iiif import fetching
from sfumato.pictures.synthetic import generate_picture


class IiifRequestHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        server.requests.append((self.path, time.monotonic()))
        with server.lock:
            server.active_request_count += 1
            server.max_concurrent_requests = max(server.max_concurrent_requests, server.active_request_count)
        time.sleep(server.delay_seconds)
        with server.lock:
            server.active_request_count -= 1

        status, headers, body = server.build_response(self.path)
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        """Suppress the access log."""


class IiifServer(ThreadingHTTPServer):
    """A mock IIIF server on a free loopback port.

    Attributes:
        routes: The response for each path: JPEG bytes, a JSON dict or a (status, headers) tuple. A list holds
            successive responses, of which the last repeats.
        requests: The (path, monotonic time) of each request.
        delay_seconds: The delay before each response.
    """

    def __init__(self):
        super().__init__(("127.0.0.1", 0), IiifRequestHandler)
        self.routes = {}
        self.requests = []
        self.delay_seconds = 0
        self.lock = threading.Lock()
        self.active_request_count = 0
        self.max_concurrent_requests = 0

    @property
    def requested_paths(self):
        return [path for path, _ in self.requests]

    def build_response(self, path):
        """Return the status, headers and body of the next response for `path`."""
        response = self.routes.get(path, (404, {}))
        if isinstance(response, list):
            response = response.pop(0) if len(response) > 1 else response[0]
        if isinstance(response, tuple):
            status, headers = response
            return status, headers, b""
        if isinstance(response, dict):
            return 200, {"Content-Type": "application/ld+json"}, json.dumps(response).encode()
        return 200, {"Content-Type": "image/jpeg"}, response

    def put(self, path, response):
        """Serve `response` at `path`, and return its URL."""
        self.routes[path] = response
        return f"http://127.0.0.1:{self.server_port}{path}"

    def picture(self, path, size=None):
        """Serve a new synthetic JPEG at `path`, and return its URL."""
        picture = generate_picture("facets", len(self.routes))
        buffer = io.BytesIO()
        picture.resize(size or picture.size).save(buffer, "JPEG")
        return self.put(path, buffer.getvalue())

    def manifest(self, name, *bodies, **fields):
        """Serve a version 3 manifest at /`name`, and return the reference that a IIIF collection would list.

        The manifest has one canvas for each of `bodies`, or one with a new picture if there are none.
        """
        bodies = bodies or [{"id": self.picture(f"/{name}.jpg"), "type": "Image"}]
        canvases = [{"type": "Canvas", "items": [{"items": [{"body": body}]}]} for body in bodies]
        document = {"type": "Manifest", "label": {"en": [name]}, "items": canvases, **fields}
        return {"id": self.put(f"/{name}", document), "type": "Manifest"}

    def serve_image_info(self, info, path="/i"):
        """Serve `info` as the info.json of an image service at `path`, and return the service's URL."""
        return self.put(f"{path}/info.json", info).removesuffix("/info.json")

    def serve_image_service(self, width, height, profile="level2"):
        """Serve a version 3 image service at /i, and return the reference that a manifest would hold."""
        info = {"type": "ImageService3", "profile": profile, "width": width, "height": height}
        return {"id": self.serve_image_info(info), "type": "ImageService3"}

    def handle_error(self, *_):
        """Ignore the broken pipe of a client that timed out."""


@pytest.fixture
def iiif_server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(fetching, "INITIAL_RETRY_DELAY_SECONDS", 0.01)
    with IiifServer() as server:
        threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.01}, daemon=True).start()
        yield server
        server.shutdown()


def get_pixel_sizes(collection):
    return collection.works()[["pixel_width", "pixel_height"]].to_numpy().tolist()


def build_metadata(values_by_label):
    """Return the `metadata` property of a version 3 manifest or canvas."""
    return [{"label": {"en": [label]}, "value": {"none": value}} for label, value in values_by_label.items()]


def test_version_3_manifest_with_metadata_rights_and_level_0_service(iiif_server, collection):
    sizes = [{"width": 400, "height": 300}, {"width": 2000, "height": 1500}]
    info = {"type": "ImageService3", "profile": "level0", "width": 4000, "height": 3000, "sizes": sizes}
    service = {"id": iiif_server.serve_image_info(info), "type": "ImageService3"}
    iiif_server.picture("/i/full/2000,1500/0/default.jpg", (2000, 1500))
    front = {"id": f"{service['id']}/huge.jpg", "type": "Image", "service": [service]}
    back = {"type": "Choice", "items": [{"id": iiif_server.picture("/back.jpg"), "type": "Image"}]}
    metadata = [
        {"label": {"nl": ["Maker"], "en": ["Artist"]}, "value": {"none": ["<b>Hals,</b> Frans &amp; co<i></i>"]}},
        {"label": {"en": ["Date"]}, "value": {"nl": ["17de eeuw"]}},
    ]
    statement = {"label": {"en": ["Credit"]}, "value": {"en": ["A museum"]}}
    manifest = iiif_server.manifest("Pair", front, back, metadata=metadata, rights="CC0", requiredStatement=statement)

    assert collection.add(manifest["id"]).added == 2
    works = collection.works()
    assert works["work_id"].tolist() == [1, 1]
    assert works.loc[0, "title"] == "Pair"
    assert works.loc[0, "Artist"] == "Hals, Frans & co"
    assert works.loc[0, "year_start"] == 1600
    assert works.loc[0, "rights"] == "CC0"
    assert works.loc[0, "required_statement"] == "A museum"


def test_version_2_collection_with_cyclic_pages_and_max_width(iiif_server, collection):
    def serve_manifest(name):
        profile = ["http://iiif.io/api/image/2/level1.json", {"maxWidth": 800}]
        service_url = iiif_server.serve_image_info({"width": 4000, "height": 2000, "profile": profile}, f"/{name}")
        iiif_server.picture(f"/{name}/full/800,/0/default.jpg", (800, 400))
        service = {"@id": service_url, "profile": profile}
        resource = {"@id": f"{service_url}/x", "@type": "dctypes:Image", "service": service}
        metadata = [{"label": "Creator", "value": [{"@value": "Jan Steen", "@language": "en"}]}]
        canvas = {"label": "f. 1", "metadata": metadata, "images": [{"resource": resource}]}
        document = {"@type": "sc:Manifest", "label": name, "license": "CC-BY", "sequences": [{"canvases": [canvas]}]}
        return {"@id": iiif_server.put(f"/{name}.json", document), "@type": "sc:Manifest"}

    last_url = iiif_server.put("/2", {"@type": "sc:Collection", "manifests": [serve_manifest("two")]})
    first_page = {"@type": "sc:Collection", "manifests": [serve_manifest("one")], "next": last_url}
    first_url = iiif_server.put("/1", first_page)
    iiif_server.routes["/2"]["next"] = first_url

    collection.add(iiif_server.put("/top", {"@type": "sc:Collection", "first": first_url}))
    works = collection.works()
    assert works["title"].tolist() == ["one", "two"]
    assert works["artist_name"].tolist() == ["Jan Steen", "Jan Steen"]
    assert works["rights"].tolist() == ["CC-BY", "CC-BY"]


def test_failed_service_request_falls_back_to_manifest_image_url(iiif_server, collection):
    service_url = iiif_server.serve_image_info({"profile": "level1", "width": 4000, "height": 3000})
    image = {
        "id": iiif_server.picture("/i/full/full/0/native.jpg", (800, 600)),
        "service": {"id": service_url, "type": "ImageService1"},
    }
    assert collection.add(iiif_server.manifest("old", image)["id"]).added == 1
    assert iiif_server.requested_paths[-2:] == ["/i/full/1600,/0/default.jpg", "/i/full/full/0/native.jpg"]


def test_selectors_on_one_image_yield_separate_pictures(iiif_server, collection):
    service = iiif_server.serve_image_service(900, 600)
    full_image = {"id": iiif_server.picture("/i/full/full/0/default.jpg"), "service": service}
    left_url = iiif_server.picture("/i/0,0,450,600/full/0/default.jpg", (450, 600))
    right_url = iiif_server.picture("/i/450,0,450,600/max/0/default.jpg", (450, 600))
    rotated_url = iiif_server.picture("/i/full/max/90/default.jpg", (450, 600))
    version_2_body = {
        "@id": left_url,
        "@type": "oa:SpecificResource",
        "full": full_image,
        "selector": {"@type": "iiif:ImageApiSelector", "region": "0,0,450,600"},
    }
    version_3_selectors = [
        {"type": "ImageApiSelector", "region": "450,0,450,600"},
        {"type": "ImageApiSelector", "rotation": "90"},
        {"type": "SvgSelector"},
    ]
    version_3_bodies = [
        {"id": f"{service['id']}/body", "type": "SpecificResource", "source": full_image, "selector": selector}
        for selector in version_3_selectors
    ]
    assert collection.add(iiif_server.manifest("spread", version_2_body, *version_3_bodies)["id"]).added == 4
    assert set(collection.works()["path"]) == {left_url, right_url, rotated_url, full_image["id"]}


def test_choice_without_default_uses_its_first_item(iiif_server, collection):
    choice = {"@type": "oa:Choice", "default": "rdf:nil", "item": [{"@id": iiif_server.picture("/a.jpg")}]}
    assert collection.add(iiif_server.manifest("choice", choice)["id"]).added == 1


def test_nested_collection_resumes_and_keeps_records_of_failed_manifests(iiif_server, collection):
    manifests = [iiif_server.manifest(f"m{number}") for number in range(9)]
    inner = {"id": iiif_server.put("/inner", {"type": "Collection", "items": manifests}), "type": "Collection"}
    top_url = iiif_server.put("/top", {"type": "Collection", "items": [inner]})
    iiif_server.routes["/inner"]["items"].append({"id": top_url, "type": "Collection"})  # A cycle.
    removed_routes = {path: iiif_server.routes.pop(path) for path in ("/m0", "/m1.jpg")}
    iiif_server.delay_seconds = 0.05
    report = collection.add(top_url)
    assert report.added == 7
    assert len(report.unreadable) == 2
    assert 1 < iiif_server.max_concurrent_requests <= fetching.MAX_CONNECTIONS

    iiif_server.routes |= removed_routes
    del iiif_server.routes["/m5"]
    iiif_server.requests.clear()
    assert collection.add(top_url).added == 2
    assert sorted(path for path in iiif_server.requested_paths if path.endswith(".jpg")) == ["/m0.jpg", "/m1.jpg"]
    assert sorted(collection.works()["title"]) == [f"m{number}" for number in range(9)]
    assert collection.problems()["where"].tolist() == [manifests[5]["id"]]


def test_retry_after_header_is_honoured(iiif_server, collection):
    url = iiif_server.picture("/a")
    iiif_server.routes["/a"] = [(429, {"Retry-After": "1"}), (503, {}), iiif_server.routes["/a"]]
    assert collection.add(url).added == 1
    request_times = [request_time for _, request_time in iiif_server.requests]
    assert request_times[1] - request_times[0] >= 1


def serve_manifest_with_eight_pictures(iiif_server):
    """Return the URL of a manifest whose eight pictures each have an image service, and the paths of all of those."""
    images = []
    for index in range(8):
        service_url = iiif_server.serve_image_info({"profile": "level0", "width": 400, "height": 300}, f"/{index}")
        service = {"id": service_url, "type": "ImageService3"}
        images.append({"id": iiif_server.picture(f"/{index}.jpg", (400, 300)), "service": service})
    paths = list(iiif_server.routes)
    return iiif_server.manifest("eight", *images)["id"], paths


@pytest.mark.parametrize(
    ("response", "expected_cause", "expected_request_count"),
    [
        ((429, {}), "the server answered 429 Too Many Requests; try again later", 5),
        ((503, {}), "the server answered 503 Service Unavailable; try again later", 5),
        ((429, {"Retry-After": "3600"}), "the server answered 429 Too Many Requests; try again in 60 minutes", 1),
    ],
    ids=["429", "503", "429 with long Retry-After"],
)
def test_throttling_host_is_skipped_until_the_next_run(
    iiif_server, collection, response, expected_cause, expected_request_count
):
    url, paths = serve_manifest_with_eight_pictures(iiif_server)
    healthy_routes = dict(iiif_server.routes)
    iiif_server.routes |= dict.fromkeys(paths, response)
    report = collection.add(url)
    assert len([path for path in iiif_server.requested_paths if path in paths]) == expected_request_count
    assert [failure["cause"] for failure in report.unreadable] == [expected_cause] * 8

    iiif_server.routes = healthy_routes
    report = collection.add(url)
    assert report.added == 8
    assert report.unreadable == []


def test_backoff_is_exponential_and_limited_to_one_host(iiif_server):
    url = iiif_server.put("/busy", (429, {}))
    fetcher = fetching.Fetcher()
    with fetcher.client, IiifServer() as other_server:
        for _ in range(3):
            with pytest.raises(fetching.FetchError, match="429"):
                fetcher.fetch_document(url)
        threading.Thread(target=other_server.handle_request, daemon=True).start()
        assert fetcher.fetch_document(other_server.put("/document", {"label": "other"})) == {"label": "other"}
    request_times = [request_time for _, request_time in iiif_server.requests]
    assert len(request_times) == 5
    for index, (earlier, later) in enumerate(itertools.pairwise(request_times)):
        assert later - earlier >= fetching.INITIAL_RETRY_DELAY_SECONDS * 2**index


def test_one_unavailable_url_does_not_block_its_host(iiif_server):
    fetcher = fetching.Fetcher()
    with fetcher.client:
        for _ in range(2):
            with pytest.raises(fetching.FetchError, match="503"):
                fetcher.fetch_document(iiif_server.put("/broken", (503, {})))
            assert fetcher.fetch_document(iiif_server.put("/document", {"label": "intact"})) == {"label": "intact"}


def test_http_status_of_image_service_without_fallback_url_is_reported(iiif_server, collection):
    info = {"protocol": "http://iiif.io/api/image", "width": 400, "height": 300}
    [failure] = collection.add(iiif_server.put("/i/info.json", [info, (429, {})])).unreadable
    assert "429 Too Many Requests" in failure["cause"]


def test_catalogue_urls_are_fetched_only_from_the_file_column(iiif_server, collection, scans, write_text_file):
    url = iiif_server.picture("/full/800,/0/default.jpg")
    collection.add(scans, write_text_file(f'filename,image_url\na.jpg,"{url}"\nlost.jpg,"{url}2"\n'))
    assert iiif_server.requests == []

    for header in ("image_url", "Link"):
        collection.add(catalogue=write_text_file(f'title,{header}\n{header},"{url}"\n', "remote.csv"))
        assert collection.works().set_index("path").loc[url, "title"] == header
    assert len(iiif_server.requests) == 1


def test_collection_nested_too_deeply_is_rejected(iiif_server, collection):
    url = iiif_server.manifest("deep")["id"]
    for depth in range(11):
        url = iiif_server.put(f"/c{depth}", {"type": "Collection", "items": [{"id": url, "type": "Collection"}]})
    with pytest.raises(SfumatoError, match="over 10 deep"):
        collection.add(url)


def test_oversized_document_is_rejected(iiif_server, collection):
    with pytest.raises(SfumatoError, match="over 100 MB"):
        collection.add(iiif_server.put("/large", (200, {"Content-Length": str(10**9)})))


def test_html_page_is_rejected(iiif_server, collection):
    with pytest.raises(SfumatoError, match="not IIIF JSON"):
        collection.add(iiif_server.put("/viewer", (200, {"Content-Type": "text/html"})))


def test_oversized_picture_is_reported_as_unreadable(iiif_server, collection, monkeypatch):
    monkeypatch.setattr(fetching, "MAX_PICTURE_BYTES", 1000)
    report = collection.add(iiif_server.manifest("large")["id"])
    assert "is over" in report.unreadable[0]["cause"]


def test_slow_server_times_out(iiif_server, collection, monkeypatch):
    monkeypatch.setattr(fetching, "TIMEOUT_SECONDS", 0.05)
    iiif_server.delay_seconds = 0.3
    with pytest.raises(SfumatoError, match="Timeout"):
        collection.add(iiif_server.manifest("slow")["id"])


def test_manifest_cannot_reference_a_local_file(iiif_server, collection, scans):
    manifest = iiif_server.manifest("m", {"id": str(scans / "a.jpg"), "type": "Image"})
    with pytest.raises(SfumatoError, match="holds no pictures"):
        collection.add(manifest["id"])


@pytest.mark.parametrize("returned_size", [(80, 40), (700, 700)], ids=["thumbnail", "placeholder"])
def test_wrongly_sized_response_falls_back_to_manifest_image_url(iiif_server, collection, returned_size):
    redirect = (302, {"Location": iiif_server.picture("/other.jpg", returned_size)})
    iiif_server.put("/i/full/1600,/0/default.jpg", redirect)
    image = {"id": iiif_server.picture("/link.jpg", (800, 400)), "service": iiif_server.serve_image_service(4000, 2000)}
    assert collection.add(iiif_server.manifest("m", image)["id"]).notes == []
    assert get_pixel_sizes(collection) == [[800, 400]]


def test_undersized_picture_is_added_with_a_note(iiif_server, collection):
    image = {"id": iiif_server.picture("/link.jpg", (200, 100)), "service": iiif_server.serve_image_service(4000, 2000)}
    [note] = collection.add(iiif_server.manifest("m", image)["id"]).notes
    assert "200 × 100 pixels, which is smaller" in note


def test_undeclared_size_limit_falls_back_to_a_smaller_size(iiif_server, collection):
    iiif_server.picture("/i/full/800,/0/default.jpg", (800, 400))
    service = iiif_server.serve_image_service(4000, 2000)
    image = {
        "id": iiif_server.put("/i/full/max/0/default.jpg", (403, {})),
        "service": {"@id": f"{service['id']}/info.json"},
    }
    collection.add(iiif_server.manifest("m", image)["id"])
    assert get_pixel_sizes(collection) == [[800, 400]]


@pytest.mark.parametrize("variant", ["region URL", "selector", "level 0", "no service"])
def test_only_the_selected_region_is_added(iiif_server, collection, variant):
    full_url = iiif_server.picture("/i/full/max/0/default.jpg", (600, 800))
    service = iiif_server.serve_image_service(600, 800, "level0" if variant == "level 0" else "level2")
    if variant in ("region URL", "selector"):
        region_url = iiif_server.picture("/i/0,500,600,300/max/0/default.jpg", (600, 300))
    if variant == "region URL":
        body = {"id": region_url, "service": service}
    else:
        source = full_url if variant == "no service" else {"id": full_url, "service": service}
        selector = {"type": "FragmentSelector", "value": "xywh=0,500,600,300"}
        body = {"type": "SpecificResource", "source": source, "selector": selector}
    collection.add(iiif_server.manifest("m", body)["id"])
    assert get_pixel_sizes(collection) == [[600, 300]]


def test_every_picture_of_a_canvas_gets_the_canvas_label(iiif_server, collection):
    bodies = [{"id": iiif_server.picture(f"/{name}.jpg")} for name in "ab"]
    url = iiif_server.manifest("m", *bodies)["id"]
    front, back = iiif_server.routes["/m"]["items"]
    front["items"][0]["items"].append({"body": {"id": iiif_server.picture("/wing.jpg")}})
    front |= {"label": "Front", "metadata": build_metadata({"Date": "2016-03-09", "Model": "One scanner"})}
    back |= {"label": "verso", "metadata": build_metadata({"Date": "2016-03-10", "Model": "Another"})}

    collection.add(url)
    works = collection.works()
    assert works["picture_label"].tolist() == ["Front", "Front", "verso"]
    assert works["work_id"].nunique() == 1
    assert "year_start" not in works
    assert "verso" in collection.problems().set_index("picture_id")["cause"][3]


def test_metadata_labels_get_roles_like_catalogue_columns(iiif_server, collection):
    people = ["Sitter: Paul Revere, American, 1735 - 1818", '<a href="x">Artist: Gilbert Stuart</a>, 1755&ndash;1828']
    metadata = build_metadata(
        {"People": people, "Date made": "1812-1813", "Called": "A <i>Smith</i> <3", "Hand": "Jan Both"}
    )
    url = iiif_server.manifest("m", metadata=metadata, navDate="1812-01-01T00:00:00Z")["id"]
    collection.add(url)
    work = collection.works().loc[0]
    assert work["title"] == "m"
    assert work["artist_name"] == "Gilbert Stuart"
    assert work["year_end"] == 1813

    collection.add(url, columns={"title": "called", "artist": "Hand"})
    collection.add(url)
    work = collection.works().loc[0]
    assert work["title"] == "A Smith <3"
    assert work["artist_name"] == "Jan Both"
    with pytest.raises(SfumatoError, match="no column 'Nowhere'"):
        collection.add(url, columns={"title": "Nowhere"})


def test_manifest_file_and_url_list_file_are_sources(iiif_server, collection, write_text_file):
    urls = [iiif_server.manifest(name)["id"] for name in ("one", "two", "three")]
    assert collection.add(write_text_file(json.dumps(iiif_server.routes["/one"]), "saved.json")).added == 1

    missing_url = f"{urls[2]}x"
    report = collection.add(write_text_file(f"Loans\n{urls[1]}\r\n\n{missing_url}\n {urls[2]}\n", "list.txt"))
    assert report.added == 2
    assert [failure["path"] for failure in report.unreadable] == [missing_url]
    assert collection.works()["title"].tolist() == ["one", "two", "three"]
    with pytest.raises(SfumatoError, match="line 2: not a URL"):
        collection.add(write_text_file(f"{urls[0]}\nwords\n", "list.txt"))


def test_failed_collection_page_is_reported_and_retried(iiif_server, collection):
    last_url = iiif_server.put("/2", (404, {}))
    first_page = {"@type": "sc:Collection", "manifests": [iiif_server.manifest("one")], "next": last_url}
    top_url = iiif_server.put("/top", {"@type": "sc:Collection", "first": iiif_server.put("/1", first_page)})
    assert collection.add(top_url).added == 1
    assert collection.problems()["where"].tolist() == [last_url]

    iiif_server.put("/2", {"@type": "sc:Collection", "manifests": [iiif_server.manifest("two")]})
    assert collection.add(top_url).added == 1
    assert collection.problems().empty


def test_oversized_field_fails_only_its_manifest_and_lone_surrogate_is_replaced(iiif_server, collection):
    manifests = [
        iiif_server.manifest("long", summary="x" * 1_100_000),
        iiif_server.manifest("surrogate", summary="\ud83d"),
    ]
    report = collection.add(iiif_server.put("/top", {"type": "Collection", "items": manifests}))
    assert "a cell has over" in report.unreadable[0]["cause"]
    assert collection.works()["summary"].tolist() == ["\ufffd"]


def test_column_roles_apply_to_all_manifests_of_a_server(iiif_server, collection):
    urls = [
        iiif_server.manifest(surname, metadata=build_metadata({"Hand": f"Jan {surname}"}))["id"]
        for surname in ("Both", "Steen")
    ]
    collection.add(urls)
    iiif_server.requests.clear()
    assert "Hand" in collection.preview_manifest(urls[0])["columns"]
    assert collection.choose_columns(urls[0], {"artist": "Hand", "title": "title", "date": ""}) == 2
    assert collection.works()["artist_name"].tolist() == ["Jan Both", "Jan Steen"]
    assert iiif_server.requests == []

    collection.add(urls)
    assert collection.works()["artist_name"].tolist() == ["Jan Both", "Jan Steen"]


def test_manifest_file_is_accepted_as_catalogue_only_without_sources(iiif_server, collection, scans, write_text_file):
    iiif_server.manifest("m", metadata=build_metadata({"Hand": "Jan Both"}))
    context = {"@context": "http://iiif.io/api/presentation/3/context.json"}
    manifest_path = write_text_file(json.dumps(context | iiif_server.routes["/m"]), "m.json")
    with pytest.raises(SfumatoError, match="Add it alone"):
        collection.add(scans, manifest_path)
    assert iiif_server.requests == []

    collection.add(catalogue=manifest_path, columns={"artist": "Hand"})
    assert collection.works()["artist_name"].tolist() == ["Jan Both"]
    assert collection.preview_catalogue(manifest_path)["roles"]["artist"] == "Hand"


def test_only_explicit_file_column_is_fetched_when_sources_are_passed(iiif_server, collection, scans, write_text_file):
    first_url = iiif_server.picture("/one.jpg")
    second_url = iiif_server.picture("/two.jpg")
    catalogue = write_text_file(f"title,Image 1,Image 2\nOwl,{first_url},{second_url}\n")
    collection.add(scans, catalogue, columns={"file": "Image 1"})
    assert iiif_server.requested_paths == ["/one.jpg"]
