import contextlib
import http.server
import json
import socketserver
import sys
import threading
from urllib.parse import urlsplit

import pytest

from ansible_collections.flexstart.gcp.plugins.module_utils._core.errors import (
    DeadlineExceeded,
    FlexstartError,
    InputError,
)
from ansible_collections.flexstart.gcp.plugins.module_utils._gcp import client as client_module
from ansible_collections.flexstart.gcp.plugins.module_utils._gcp.client import connect
from ansible_collections.flexstart.gcp.plugins.module_utils._gcp.discovery import build_request, list_apis
from ansible_collections.flexstart.gcp.plugins.module_utils._gcp.errors import ApiError, OperationError
from ansible_collections.flexstart.gcp.plugins.module_utils._gcp.operations import call_and_wait, wait_for

REGION = "us-central1"


def insert(client, name="near"):
    body = {"name": name, "workloadPolicy": {"type": "HIGH_THROUGHPUT"}}
    return client.api("compute").call("resourcePolicies.insert", body, region=REGION)


def listed(client):
    return [item["name"] for item in client.api("compute").items("resourcePolicies.list", region=REGION)]


@pytest.mark.parametrize(
    "fault",
    [
        {"status": 429},
        {"status": 500},
        {"status": 502, "body": "<html>Bad gateway</html>"},
        {"status": 400, "message": "Cluster is running incompatible operation operation-1."},
        {"status": 403, "message": "Quota exceeded for Queries per minute."},
        {"status": 409, "reason": "operationInProgress"},
    ],
)
def test_transient_failures_are_repeated(cloud, client, fault):
    cloud.fail("resourcePolicies.list", times=3, **fault)
    assert listed(client) == []
    assert len(cloud.calls) == 4


@pytest.mark.parametrize("status", [400, 403, 409])
def test_other_failures_keep_googles_words_and_are_not_repeated(cloud, client, status):
    cloud.fail("resourcePolicies.list", status=status, message="Insufficient regional quota.")
    with pytest.raises(ApiError, match=f"HTTP {status}.*Insufficient regional quota"):
        listed(client)
    assert len(cloud.calls) == 1


def test_a_broken_service_gets_ten_tries(cloud, client):
    cloud.drop("resourcePolicies.list", times=None)
    with pytest.raises(ApiError, match="no reply"):
        listed(client)
    assert len(cloud.calls) == 10


def test_a_busy_service_is_waited_for_until_the_deadline(cloud):
    cloud.fail("resourcePolicies.list", status=429, message="Slow down.", times=None)
    with pytest.raises(DeadlineExceeded, match="within the timeout of 1s"):
        listed(connect({"timeout": 1}))


def test_a_write_whose_reply_was_lost_is_made_once(cloud, client):
    cloud.lose_reply("resourcePolicies.insert")
    wait_for(client.api("compute"), insert(client), "create it")
    assert len(cloud.writes) == 2
    assert listed(client) == ["near"]


def test_every_page_is_read(cloud, client):
    cloud.configure(page_size=2)
    for number in range(5):
        insert(client, f"p{number}")
    assert sorted(listed(client)) == [f"p{number}" for number in range(5)]


def test_done_with_an_error_is_a_failure(cloud, client):
    cloud.fail_operation("resourcePolicies.insert", message="No room.")
    with pytest.raises(OperationError, match=r"Could not create it \(operation .*No room"):
        wait_for(client.api("compute"), insert(client), "create it")


def test_a_wait_outlasts_failed_polls(cloud, client):
    cloud.fail("regionOperations.get", times=25)
    assert wait_for(client.api("compute"), insert(client), "create it")["status"] == "DONE"


def test_a_wait_ends_at_the_deadline_and_names_the_operation(cloud, client):
    cloud.configure(compute_operation_seconds=600)
    operation = insert(client)
    with pytest.raises(DeadlineExceeded, match=operation["name"]):
        wait_for(connect({"timeout": 1}).api("compute"), operation, "create it")


def test_names_stay_text_in_a_url():
    request = build_request(
        "compute", "v1", "resourcePolicies.get", None, "p", {"region": "r", "resourcePolicy": "a/b?c#"}
    )
    assert request.url == "https://compute.googleapis.com/compute/v1/projects/p/regions/r/resourcePolicies/a%2Fb%3Fc%23"
    with pytest.raises(InputError):
        build_request("container", "v1", "projects.locations.clusters.get", None, "p", {"name": "projects/p/../q"})


def test_gclouds_compute_override_serves_beta_too():
    request = build_request("compute", "beta", "instances.list", "http://h/compute/v1/", "p", {"zone": "z"})
    assert request.url == "http://h/compute/beta/projects/p/zones/z/instances"


def test_a_missing_library_gives_the_install_command(cloud, run_module, monkeypatch):
    monkeypatch.setitem(sys.modules, "requests", None)
    result = run_module("compute_workload_policy_info", {"region": REGION})
    assert f"{sys.executable} -m pip install google-api-python-client google-auth" in result["msg"]


@pytest.fixture
def other_api(cloud):
    """A server for APIs that the emulator lacks. It gives the replies in turn, and notes each request."""
    replies, requests = [], []

    class Handler(http.server.BaseHTTPRequestHandler):
        def answer(self):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            requests.append(f"{self.command} {self.path}")
            reply = replies.pop(0)
            self.send_response(204 if reply is None else 200)
            self.end_headers()
            self.wfile.write(b"" if reply is None else json.dumps(reply).encode())

        do_GET = do_POST = do_DELETE = answer

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/", replies, requests
        server.shutdown()


@pytest.mark.parametrize("suffix", ["", "storage/v1/"])
def test_any_api_follows_its_endpoint_and_may_answer_with_no_content(other_api, monkeypatch, suffix):
    url, replies, requests = other_api
    replies += [None, None]
    by_option = connect({"api_endpoints": {"Storage": url + suffix}})
    monkeypatch.setenv("CLOUDSDK_API_ENDPOINT_OVERRIDES_STORAGE", url + suffix)
    for client in (by_option, connect({})):
        assert call_and_wait(client.api("storage"), "buckets.delete", None, "delete it", bucket="owl") == {}
    assert requests == ["DELETE /storage/v1/b/owl"] * 2


@pytest.mark.parametrize(
    ("api", "version", "method", "operation"),
    [
        ("serviceusage", "v1", "services.enable", "operations/a"),
        ("tpu", "v2", "projects.locations.nodes.start", "projects/p/locations/z/operations/a"),
    ],
)
def test_an_operation_in_googles_common_style(other_api, api, version, method, operation):
    url, replies, requests = other_api
    replies += [
        {"name": operation},
        {"name": operation},
        {"name": operation, "done": True, "error": {"message": "No."}},
    ]
    with pytest.raises(OperationError, match=r"Could not do it .*: No\."):
        call_and_wait(
            connect({"api_endpoints": {api: url}}).api(api, version), method, {}, "do it", name="projects/p/x"
        )
    assert requests[1:] == [f"GET /{version}/{operation}"] * 2


def test_an_unknown_parameter_is_refused(cloud, client):
    with pytest.raises(FlexstartError, match=r"takes no parameter filtre\. Did you mean filter"):
        client.api("compute").call("resourcePolicies.list", region=REGION, filtre="x")
    assert cloud.calls == []


def test_a_wrong_override_stops_only_the_calls_to_its_own_api(cloud, monkeypatch):
    monkeypatch.setenv("CLOUDSDK_API_ENDPOINT_OVERRIDES_STORAGE", "storage.example.com")
    client = connect({})
    assert listed(client) == []
    with pytest.raises(InputError, match="not a URL"):
        client.api("storage").call("buckets.list")


def test_no_api_is_left_open_to_the_tests(client):
    assert len(list_apis()) > 100
    assert [api for api in list_apis() if urlsplit(client.settings.endpoint(api)).hostname != "127.0.0.1"] == []


@pytest.fixture
def trickle():
    """A server that starts its reply with the given bytes, then sends one more at a time and never ends."""
    opening, done = [], threading.Event()

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            with contextlib.suppress(OSError):
                self.request.sendall(opening[0])
                while not done.wait(0.05):
                    self.request.sendall(b" ")

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_address[1]}/", opening
        done.set()
        server.shutdown()


@pytest.mark.parametrize(
    ("api", "opening"),
    [
        ("compute", b"HTTP/1.1 200 OK\r\nContent-Length: 99999\r\n\r\n"),
        ("compute", b"HTTP/1.1 200 OK\r\nServer:"),
        ("token", b"HTTP/1.1 200 OK\r\nContent-Length: 99999\r\n\r\n"),
    ],
    ids=["body", "headers", "token"],
)
def test_the_deadline_holds_while_a_reply_trickles(cloud, trickle, monkeypatch, api, opening):
    monkeypatch.setattr(client_module, "_LAST_CHANCE", 0.1)
    url, replies = trickle
    replies.append(opening)
    user = {"type": "authorized_user", "client_id": "a", "client_secret": "b", "refresh_token": "c", "token_uri": url}
    options = {"service_account_contents": user} if api == "token" else {"api_endpoints": {api: url}}
    with pytest.raises(DeadlineExceeded, match="within the timeout of 1s: the reply did not end"):
        listed(connect({"timeout": 1, **options}))
