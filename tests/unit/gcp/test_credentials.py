import base64
import json
from pathlib import Path

import google.auth.compute_engine
import pytest
import requests

from ansible_collections.flexstart.gcp.plugins.module_utils._core.errors import FlexstartError, InputError
from ansible_collections.flexstart.gcp.plugins.module_utils._gcp.client import connect
from ansible_collections.flexstart.gcp.plugins.module_utils._gcp.settings import resolve_settings

ROBOT = "robot@sandbox-project.iam.gserviceaccount.com"
ADMIN = "admin@sandbox-project.iam.gserviceaccount.com"


@pytest.fixture(autouse=True)
def trust_the_emulator(cloud, tmp_path, monkeypatch):
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(cloud.write_ca_bundle(tmp_path / "ca.pem")))


@pytest.fixture
def caller(cloud, monkeypatch):
    """Who the API sees when we connect with these options and no token in the environment."""
    monkeypatch.delenv("GCP_ACCESS_TOKEN")

    def call(**options):
        connect(options).api("compute").items("resourcePolicies.list", region="us-central1")
        return cloud.calls[-1].principal

    return call


@pytest.fixture
def key(cloud, tmp_path):
    return Path(cloud.write_key_file(tmp_path / "key.json", email=ROBOT))


def test_a_key_as_file_text_or_dict(caller, key):
    assert caller(service_account_file=str(key)) == ROBOT
    assert caller(service_account_contents=key.read_text()) == ROBOT
    assert caller(service_account_contents=json.loads(key.read_text())) == ROBOT


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_key_saved_on_windows(caller, key, encoding):
    key.write_text(key.read_text(), encoding=encoding)
    assert caller(service_account_file=str(key)) == ROBOT


def test_application_default_from_a_file(caller, key, monkeypatch):
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(key))
    assert caller() == ROBOT


def test_a_users_application_default_file(cloud, caller, tmp_path, monkeypatch):
    path = cloud.write_authorized_user_file(tmp_path / "user.json", email="user@example.com")
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(path))
    assert caller() == "user@example.com"


def test_federation(cloud, caller, tmp_path):
    direct = cloud.write_external_account_file(tmp_path / "direct.json", subject="pipeline")
    assert "pipeline" in caller(service_account_file=str(direct))
    indirect = cloud.write_external_account_file(tmp_path / "indirect.json", impersonate=ROBOT)
    assert caller(service_account_file=str(indirect)) == ROBOT


def test_impersonation(cloud, caller, key):
    assert caller(service_account_file=str(key), impersonate_service_account=ADMIN) == ADMIN
    assert caller(access_token=cloud.token, impersonate_service_account=f"{ROBOT}, {ADMIN}") == ADMIN


@pytest.mark.parametrize("impersonate", [None, ADMIN])
def test_a_token_that_expires_during_a_wait_is_renewed(cloud, run_module, key, impersonate):
    cloud.after_write(lambda _call: cloud.expire_tokens())
    args = {"service_account_file": str(key), "impersonate_service_account": impersonate}
    result = run_module("compute_workload_policy", {**args, "name": "near", "region": "us-central1"})
    assert (result["failed"], result["changed"]) == (False, True), result
    assert [call.status for call in cloud.calls if call.name == "regionOperations.get"] == [401, 200]


@pytest.mark.parametrize("method", ["oauth2.token", "generateAccessToken"])
def test_a_failing_token_endpoint_is_tried_again(cloud, caller, key, method):
    cloud.drop(method)
    cloud.fail(method, status=503)
    assert caller(service_account_file=str(key), impersonate_service_account=ADMIN) == ADMIN


def test_a_rejected_access_token_says_what_to_do(caller):
    with pytest.raises(FlexstartError, match=r"HTTP 401.*give a fresh one"):
        caller(access_token="stale")


def test_a_blank_project_is_the_keys(key, monkeypatch):
    monkeypatch.setenv("GCP_PROJECT", "")
    assert connect({"project": "", "service_account_file": str(key)}).project == "sandbox-project"


@pytest.mark.parametrize("text", ["hush", '["hush"]', '{"type": "hush"}', '{"type": "service_account", "k": "hush"}'])
def test_a_damaged_key_is_named_but_not_shown(caller, text):
    with pytest.raises(InputError, match="service_account_contents is not a usable") as raised:
        caller(service_account_contents=text)
    assert "hush" not in raised.value.msg


def test_an_option_beats_the_environment_that_awx_injects():
    environ = {"GCP_AUTH_KIND": "serviceaccount", "GCP_SERVICE_ACCOUNT_FILE": "/key.json"}
    settings = resolve_settings({"access_token": "t"}, environ)
    assert (settings.auth_kind, settings.service_account_file) == ("accesstoken", None)
    assert resolve_settings({"access_token": ""}, environ).service_account_file == "/key.json"
    assert resolve_settings({"auth_kind": "application"}, environ).service_account_file is None


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"access_token": "t", "service_account_file": "f"}, "service_account_file and access_token are both set"),
        ({"auth_kind": "application", "access_token": "t"}, "application does not use access_token"),
        ({"auth_kind": "accesstoken"}, "accesstoken needs access_token"),
        ({"api_endpoints": {"compute": "example.com"}}, "not a URL"),
        ({"api_endpoints": {"gke": "http://h/"}}, "not one of compute, container"),
    ],
)
def test_contradictions_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        resolve_settings(options, {})


def test_a_credential_in_the_wrong_place_is_not_echoed(run_module, key):
    text = key.read_text()
    line = json.loads(text)["private_key"].splitlines()[1]
    encoded = base64.b64encode(text.encode()).decode()
    cases = [
        ({"acces_token": line}, "acces_token"),
        ({"service_account_content": json.loads(text)}, "service_account_content"),
        ({"policies": [{"access_token": line}]}, "whole task"),
        ({"policies": [{"service_account_contents": json.loads(text)}]}, "whole task"),
        *(({"service_account_file": value}, "takes a path") for value in (text, json.loads(text), encoded)),
    ]
    for options, words in cases:
        result = run_module("compute_workload_policy", {"name": "near", "region": "us-central1", **options})
        assert result["failed"] and words in result["msg"]
        assert line not in json.dumps(result) and encoded[100:200] not in json.dumps(result), list(options)


def test_google_auth_can_set_up_mutual_tls_on_the_session(cloud, caller, monkeypatch):
    """Releases 2.44 to 2.49 do so without asking whether there is one."""

    def refresh(credentials, request):
        request.session.mount("https://metadata.invalid/", requests.adapters.HTTPAdapter())
        credentials.token = cloud.token

    monkeypatch.setattr(google.auth.compute_engine.Credentials, "refresh", refresh)
    assert caller(auth_kind="machineaccount") == "operator@example.com"


@pytest.mark.parametrize(
    ("variable", "impersonate", "billed"),
    [("", None, "own"), ("", ADMIN, None), ("chosen", None, "chosen"), (" chosen ", ADMIN, "chosen")],
)
def test_the_quota_project_of_the_environment_beats_the_credentials(
    caller, key, monkeypatch, variable, impersonate, billed
):
    sent, real = [], requests.Session.send

    def send(session, request, **keys):
        sent.append(request.headers.get("X-Goog-User-Project"))
        return real(session, request, **keys)

    monkeypatch.setattr(requests.Session, "send", send)
    monkeypatch.setenv("GOOGLE_CLOUD_QUOTA_PROJECT", variable)
    contents = {**json.loads(key.read_text()), "quota_project_id": "own"}
    caller(service_account_contents=contents, impersonate_service_account=impersonate)
    assert sent[-1] == billed
