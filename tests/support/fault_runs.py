"""The cloud half of site.yml in two stages, and what a run under random faults must share with a clean one."""

from collections import Counter

from ansible_runs import run_module
from slurm_partitions import A4, H4D

FAULT_RATE = 0.2
CLUSTER = {"cluster": "sandbox", "location": "us-central1"}
CONTROLLER = {
    "cluster_id": "lab",
    "access": {"conf_server": "head:6817"},
    "installed_project": None,
    "installation_id": "one",
}

_IRONWOOD = {"name": "ironwood", "zone": "us-central1-c", "tpu_type": "tpu7x-16", "slices": 3}
_TRILLIUM = {"name": "trillium", "zone": "us-central1-b", "tpu_type": "v6e-16"}
_SMALL = {"name": "small", "zone": "us-central1-b", "tpu_type": "v6e-4", "capacity": "spot", "node_count": 1}

FIRST = {"pools": [_IRONWOOD, _TRILLIUM, _SMALL], "partitions": [A4, H4D]}
# Every kind of write: create, update, replace, shrink and delete.
EDITED = {
    "pools": [
        {**_IRONWOOD, "tpu_type": "tpu7x-32", "slices": 2},
        {**_TRILLIUM, "labels": {"team": "vision"}},
        {**_SMALL, "state": "absent"},
        {**_TRILLIUM, "name": "added"},
    ],
    "partitions": [{**A4, "image": "newer", "max_topology_distance": "SUBBLOCK"}, {**H4D, "state": "absent"}],
}

# These hold a time or a serial number.
_ARBITRARY = {
    *(
        "id",
        "etag",
        "creationTimestamp",
        "instanceGroupUrls",
        "createTime",
        "timeCreated",
        "uniqueId",
        "oauth2ClientId",
    ),
    *("fingerprint", "labelFingerprint", "resourceVersion", "endpoint", "publicEndpoint", "startTime"),
}


def run_modules(stage):
    """The cloud tasks of slurm_flex and gke_tpu, in this process."""
    slurm = {"variables": {"partitions": stage["partitions"]}, "controller": CONTROLLER}
    for module, args in (
        ("_slurm_flex_cloud", {**slurm, "step": "create"}),
        ("_slurm_flex_cloud", {**slurm, "step": "prune"}),
        ("gke_tpu_nodepool", {**CLUSTER, "pools": stage["pools"], "disrupt": "if_idle"}),
    ):
        result = run_module(module, {**args, "timeout": "2m"})
        assert not result["failed"], result["msg"]


def outcome(cloud, run, stage):
    """The cloud after `run(stage)`, and how often each thing was really made or deleted meanwhile."""
    accepted = []
    cloud.after_write(accepted.append)
    run(stage)
    cloud.after_write(None)
    # Compute answers a repeated requestId without doing the work again.
    distinct = {call.query.get("requestId", id(call)): call for call in accepted}.values()
    lasting = [call for call in distinct if call.name.endswith(("create", "insert", "delete"))]
    return {**read_state(cloud), "writes": Counter((call.name, _subject(call)) for call in lasting)}


def read_state(cloud):
    return {kind: {item["name"]: _lasting(item) for item in items} for kind, items in cloud.resources().items()}


def _lasting(value):
    if not isinstance(value, dict):
        return value
    return {key: _lasting(item) for key, item in value.items() if key not in _ARBITRARY}


def _subject(call):
    body = call.body or {}
    return (
        body.get("nodePool", body.get("cluster", body)).get("name")
        or body.get("accountId")
        or call.path.rsplit("/", 1)[1]
    )


def faults_met(cloud):
    """The statuses of injected faults. 0 stands for a reset connection or a lost reply."""
    return {call.status for call in cloud.calls} & {0, 429, 500, 502, 503}
