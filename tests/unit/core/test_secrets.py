"""Each form of secret, and each odd value, in each option of each module, role and filter."""

import base64
import contextlib
import importlib
import itertools
import json
import random

import pytest
import yaml
from ansible.errors import AnsibleFilterError
from ansible_runs import ROOT
from ray_nodes import DEFAULTS as RAY_DEFAULTS
from ray_nodes import node
from secret_samples import SECRETS, TOKEN, shows
from slurm_partitions import A4

from ansible_collections.flexstart.gcp.plugins.filter.filters import FilterModule
from ansible_collections.flexstart.gcp.plugins.module_utils._core.errors import FlexstartError
from ansible_collections.flexstart.gcp.plugins.module_utils._core.secrets import find_secrets, hide_secrets
from ansible_collections.flexstart.gcp.plugins.module_utils._gcsfuse.wanted import DEFAULTS as MOUNT_KEYS
from ansible_collections.flexstart.gcp.plugins.module_utils._slurm.controller import partitions, variables

MODULES = [path.stem for path in sorted(ROOT.glob("plugins/modules/[a-z]*.py"))]
FILTERS = FilterModule().filters()
MOUNT = {"bucket": "owl", "path": "/owl", "state": "present"}
CLUSTER = {"cluster": "sandbox", "location": "us-central1"}
POOL = {"name": "wren", "tpu_type": "v6e-16", "zone": "us-central1-c", **CLUSTER}
# With these, a module gets as far as the option under test. One that is not listed needs none.
WORKING_OPTIONS = {
    "compute_flex_template": {"name": "t", "region": "us-central1", "machine_type": "a4-highgpu-8g", "image": "node"},
    "compute_network": {"name": "ml", "region": "us-central1", "cidr": "10.0.0.0/18"},
    "iam_service_account": {"name": "ml-nodes"},
    "storage_bucket": {"name": "acme-data", "location": "us"},
    "compute_workload_policy": {"name": "near", "region": "us-central1"},
    "compute_workload_policy_info": {"region": "us-central1"},
    "gcsfuse_mount": MOUNT,
    "gke_tpu_nodepool": POOL,
    "gke_tpu_nodepool_info": CLUSTER,
}
# The other forms run with the matrix.
MAIN_FORMS = ("key in quotes", "key in base64", "access token")
EVERY_FORM = [pytest.param(form, marks=() if form in MAIN_FORMS else pytest.mark.matrix) for form in SECRETS]


def list_options(module):
    page = yaml.safe_load(
        importlib.import_module(f"ansible_collections.flexstart.gcp.plugins.modules.{module}").DOCUMENTATION
    )
    shared = ["project", "auth_kind", "service_account_file", "impersonate_service_account", "api_endpoints", "timeout"]
    signs_in = "flexstart.gcp.cloud" in page["extends_documentation_fragment"]
    return [*page["options"], *(shared if signs_in else ()), "misspelt"]


@pytest.mark.parametrize("form", EVERY_FORM)
@pytest.mark.parametrize("module", MODULES)
def test_no_module_echoes_a_secret(cloud, run_module, module, form):
    value, secret = SECRETS[form]
    for option in list_options(module):
        result = run_module(module, {**WORKING_OPTIONS.get(module, {}), option: value}, check=True, diff=True)
        assert "invocation" in result
        assert not shows(secret, json.dumps(result)), (option, result.get("msg"))


@pytest.mark.parametrize("form", EVERY_FORM)
@pytest.mark.parametrize(
    "variable",
    [
        "GCP_PROJECT",
        "GCP_AUTH_KIND",
        "GCP_SERVICE_ACCOUNT_FILE",
        "GOOGLE_APPLICATION_CREDENTIALS",
        "GOOGLE_CLOUD_QUOTA_PROJECT",
        "CLOUDSDK_AUTH_IMPERSONATE_SERVICE_ACCOUNT",
        "CLOUDSDK_API_ENDPOINT_OVERRIDES_COMPUTE",
    ],
)
def test_a_secret_in_the_wrong_environment_variable_is_neither_shown_nor_sent(cloud, run_module, variable, form):
    value, secret = SECRETS[form]
    env = {variable: str(value)}
    if variable.endswith(("FILE", "CREDENTIALS")):
        env["GCP_ACCESS_TOKEN"] = ""
    result = run_module("compute_workload_policy_info", {"region": "us-central1"}, env=env)
    assert result["failed"] and cloud.calls == []
    assert not shows(secret, json.dumps(result)), result["msg"]


def read_on_the_control_node(pool):
    """What roles and filters parse outside a module, as a name and a function of the value."""
    slurm_variables = yaml.safe_load((ROOT / "roles/slurm_flex/defaults/main.yml").read_text())

    def read_slurm(given):
        parsed = partitions.parse_partitions({"partitions": [A4], **given})
        variables.controller_variables(given, parsed)
        return [partition.warnings for partition in parsed]

    for key in partitions.KEYS:
        yield f"partition {key}", lambda value, key=key: read_slurm({"partitions": [{**A4, key: value}]})
    for key in slurm_variables:
        yield key, lambda value, key=key: read_slurm({key.removeprefix("slurm_flex_"): value})
    for key in RAY_DEFAULTS:
        yield f"ray {key}", lambda value, key=key: bool(node(**{key: value}))
    for key in MOUNT_KEYS:
        yield f"mount {key}", lambda value, key=key: bool(FILTERS["_gcsfuse_validate"]([{**MOUNT, key: value}]))
    for key in ("name", "image", "command", "namespace", "queue"):
        yield f"workload {key}", lambda value, key=key: bool(FILTERS["tpu_workload"](pool, **{key: value}))
    for key in ("tpu_type", "machine_type", "topology"):
        yield f"shape {key}", lambda value, key=key: FILTERS["tpu_shape"]({"topology": "2x2", key: value})
    yield from ((name, FILTERS[name]) for name in ("tpu_shape", "tpu_workload"))


@pytest.mark.parametrize("form", SECRETS)
def test_no_role_or_filter_quotes_a_secret(pool, form):
    value, secret = SECRETS[form]
    for name, read in read_on_the_control_node(pool(tpu_type="v6e-16", check=True)):
        try:
            said = str(read(value))
        except (FlexstartError, AnsibleFilterError) as error:
            said = str(error)
        assert not shows(secret, said), (name, said)


ODD_VALUES = [",", "9" * 400, 10**400, -1, 1.5, True, "\0", "\u00b2", "{", [None], [[1]], [{}], {"a": {}}, {"": None}]


@pytest.mark.matrix
@pytest.mark.parametrize("module", MODULES)
def test_no_odd_value_crashes_a_module(cloud, run_module, module):
    for option, value in itertools.product(list_options(module), ODD_VALUES):
        result = run_module(module, {**WORKING_OPTIONS.get(module, {}), option: value}, check=True)
        assert not result["failed"] or result["msg"], option


def test_no_odd_value_crashes_a_role_or_filter(pool):
    crashes = []
    for (name, read), value in itertools.product(read_on_the_control_node(pool(tpu_type="v6e-16")), ODD_VALUES):
        try:
            with contextlib.suppress(FlexstartError, AnsibleFilterError):
                read(value)
        except Exception as error:
            crashes.append((name, str(value)[:10], repr(error)[:80]))
    assert crashes == []


def test_the_refusal_says_what_the_value_looks_like(cloud, run_module):
    result = run_module("compute_workload_policy_info", {"region": TOKEN})
    assert result["msg"].startswith("region: what looks like a key or token is not a region")


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("https://alice:pw@mirror.example/apt", "https://********mirror.example/apt"),
        ("HF_TOKEN=correct-horse python train.py", "HF_******** python train.py"),
        ("login --with hf_" + "ab" * 17, "login --with ********"),
        ("{'client_secret': 'correct-horse', 'a': 1}", "{'client_secret': '********', 'a': 1}"),
    ],
)
def test_only_the_secret_part_of_a_text_is_hidden(text, shown):
    assert hide_secrets(text) == shown


@pytest.mark.parametrize(
    "text",
    [
        "projects/acme-ml/locations/us-central1/keyRings/TPU_Ring2/cryptoKeys/BootDisks/cryptoKeyVersions/1",
        "r1/reservationBlocks/r1-block-0001/reservationSubBlocks/r1-block-0001-subblock-0002",
        "operation-1798269704280-5f8a1b2c3d4e5-9c7d6e5f-0a1b2c3d",
        "us-docker.pkg.dev/acme/train@sha256:" + "0123456789abcdef" * 4,
        "7929e24f0c1d2b3a49586776a5b4c3d2e1f00112",
        "3f2b8c1e-7a4d-4e9b-b6c5-0d1e2f3a4b5c",
        "ZONE_RESOURCE_POOL_EXHAUSTED_WITH_DETAILS",
        "compute.regionInstanceGroupManagerResizeRequests.insert",
        "/Users/Alice/Projects/TPU_V6E/Checkpoints2026/ResNet50",
        "/Users/Al/TPU/V6e/Run1/Job2/Cfg3/K8s",
        "token_url=http://127.0.0.1:8080/token,reuse_token_from_url=false",
        "projects/acme-ml/secrets/munge-key/versions/3",
    ],
)
def test_names_paths_and_checksums_are_no_secrets(text):
    assert (find_secrets(text), hide_secrets(text)) == (set(), text)


def test_nearly_every_random_key_is_found_without_a_prefix():
    chance = random.Random(1)
    keys = [base64.b64encode(chance.randbytes(32)).decode() for _ in range(2000)]
    assert sum(not find_secrets(key) for key in keys) < 10


def test_a_script_that_handles_keys_masks_none_of_its_words():
    script = f"""
grep -q -- -----BEGIN PRIVATE KEY----- key || echo acme-ml
PASSWORD=us-central1
base64 -d <<munge
{SECRETS["munge key"][0][:153]}
munge
"""
    assert [word for word in ("acme-ml", "us-central1", "munge") if word in find_secrets(script)] == []


@pytest.mark.parametrize("way", [{"fails": True}, {"defer": True}, {"disrupt": "always"}])
@pytest.mark.parametrize(("name", "old"), [("login", TOKEN), ("wandb-api-key", "0a1b2c3d4e" * 4)])
def test_neither_a_pools_old_token_nor_its_new_one_is_shown(pool, name, old, way):
    new = old[:5] + old[:4:-1]
    first = pool(tpu_type="v6e-4", api_fields={"config": {"metadata": {name: old}}})
    second = pool(api_fields={"config": {"metadata": {name: new}}}, **way)
    assert not any(shows(secret, json.dumps([first, second])) for secret in (old, new))


def test_a_token_in_a_mounts_old_line_is_not_shown(run_module, tmp_path):
    fstab = tmp_path / "fstab"
    fstab.write_text(f"owl /owl gcsfuse rw,token_url=http://127.0.0.1/?token={TOKEN} 0 0\n")
    for state in ("unmounted", "present"):
        result = run_module("gcsfuse_mount", {**MOUNT, "state": state, "fstab": str(fstab)}, diff=True)
        assert not result["failed"] and not shows(TOKEN, json.dumps(result))
