"""The emulator is tested over plain HTTP, without the collection's client."""

import pytest
import requests
from gcp_emulator import Emulator
from gcp_emulator.discovery import document


class Http:
    """Calls one API. Every successful reply must itself fit Google's schema."""

    def __init__(self, cloud, api, version, base):
        self.base = cloud.url + base
        self.cloud, self.api, self.version = cloud, api, version
        self.session = requests.Session()
        self.session.trust_env = False
        self.session.headers["Authorization"] = f"Bearer {cloud.token}"

    def send(self, verb, path, body=None, **query):
        return self.session.request(verb, self.base + path, json=body, params=query, timeout=10)

    def __call__(self, verb, path, body=None, **query):
        reply = self.send(verb, path, body, **query)
        assert reply.status_code == 200, reply.text
        described = document(self.api, self.version)
        method, _ = described.route(verb, reply.request.path_url.partition("?")[0])
        described.checked(reply.json(), method["response"], "reply")
        return reply.json()

    def refusal(self, verb, path, body=None, status=400, **query):
        reply = self.send(verb, path, body, **query)
        assert reply.status_code == status, reply.text
        return reply.json()["error"]


class Machines:
    def __init__(self):
        self.events = []

    def start(self, instance):
        self.events.append(("start", instance["name"]))

    def stop(self, instance):
        self.events.append(("stop", instance["name"]))


@pytest.fixture
def machines():
    return Machines()


@pytest.fixture
def cloud(machines):
    with Emulator(machines=machines) as emulator:
        yield emulator


@pytest.fixture
def gke(cloud):
    return Http(cloud, "container", "v1", "/v1/projects/sandbox-project/locations/us-central1/")


@pytest.fixture
def compute(cloud):
    return Http(cloud, "compute", "v1", "/compute/v1/projects/sandbox-project/")


@pytest.fixture
def beta(cloud):
    return Http(cloud, "compute", "beta", "/compute/beta/projects/sandbox-project/")


@pytest.fixture
def api(cloud):
    """Any other API, by its name, version and the start of its paths."""
    return lambda name, version, base: Http(cloud, name, version, base)
