import json

from ansible_collections.flexstart.gcp.plugins.module_utils._gke.pools.gcloud import ALIASES

POOLS = ("container", "node-pools")
POLICIES = ("compute", "resource-policies")
CLUSTER = ("--cluster=sandbox", "--location=us-central1")
REGION = "--region=us-central1"
ZONE = "us-central1-c"
FLEX_START = "--flex-start --enable-autoscaling --num-nodes=0 --location-policy=ANY --reservation-affinity=none"

# gcloud's flags, and our options for the same thing.
POLICY_PAIRS = {
    "cube": ("--accelerator-topology=2x2x2", {"accelerator_topology": "2x2x2"}),
    "near": ("--max-topology-distance=BLOCK", {"max_topology_distance": "BLOCK"}),
}
POOL_PAIRS = {
    "trillium": (
        f"--machine-type=ct6e-standard-4t --tpu-topology=4x4 {FLEX_START} --no-enable-autorepair --max-nodes=4"
        " --max-run-duration=86400s --node-labels=team=vision",
        {"tpu_type": "v6e-16", "capacity": "flex_start", "max_run_duration": "1d", "labels": {"team": "vision"}},
    ),
    "ironwood": (
        f"--machine-type=tpu7x-standard-4t --placement-policy=cube {FLEX_START} --no-enable-autorepair --max-nodes=2",
        {"tpu_type": "tpu7x-16", "capacity": "flex_start", "workload_policy": "cube"},
    ),
    "small": (
        "--machine-type=ct6e-standard-4t --spot --num-nodes=2",
        {"tpu_type": "v6e-4", "capacity": "spot", "node_count": 2},
    ),
}


def options(pairs):
    return [{"name": name, **ours} for name, (_flags, ours) in pairs.items()]


def test_it_creates_and_deletes_and_our_modules_accept_its_work(cloud, peers, assert_ok):
    for name, (flags, _ours) in POLICY_PAIRS.items():
        peers.gcloud(*POLICIES, "create", "workload-policy", name, REGION, "--type=HIGH_THROUGHPUT", flags)
    for name, (flags, _ours) in POOL_PAIRS.items():
        peers.gcloud(*POOLS, "create", name, *CLUSTER, f"--node-locations={ZONE}", *flags.split())

    assert_ok("compute_workload_policy", policies=options(POLICY_PAIRS))
    assert_ok("gke_tpu_nodepool", pools=options(POOL_PAIRS), zone=ZONE)

    for name in POOL_PAIRS:
        peers.gcloud(*POOLS, "delete", name, *CLUSTER)
    for name in POLICY_PAIRS:
        peers.gcloud(*POLICIES, "delete", name, REGION)
    assert not any(cloud.resources().values())


def test_values_mean_what_they_mean_to_it(cloud, peers, ours):
    aliases = [alias for alias in ALIASES if alias != "sql"]  # gcloud has retired that one.
    scopes, taints = ",".join(aliases), "team=vision:NoSchedule,spare=:PreferNoSchedule"
    flags = (f"--scopes={scopes}", f"--node-taints={taints}", "--disk-size=1TB", f"--node-locations={ZONE}")
    peers.gcloud(*POOLS, "create", "theirs", *CLUSTER, "--machine-type=ct6e-standard-4t", *flags)
    mine = {"name": "mine", "oauth_scopes": scopes, "taints": taints, "disk_size_gb": "1TB"}
    ours("gke_tpu_nodepool", tpu_type="v6e-4", zone=ZONE, pools=[mine])
    mine, theirs = (cloud.pool(name)["config"] for name in ("mine", "theirs"))
    assert set(mine["oauthScopes"]) == set(theirs["oauthScopes"])
    assert (mine["taints"], mine["diskSizeGb"]) == (theirs["taints"], theirs["diskSizeGb"])


def test_it_reads_ours(peers, ours):
    def read(*words):
        return json.loads(peers.gcloud(*words, "--format=json"))

    ours("compute_workload_policy", policies=options(POLICY_PAIRS))
    ours("gke_tpu_nodepool", pools=options(POOL_PAIRS), zone=ZONE)

    assert {found["name"] for found in read(*POOLS, "list", *CLUSTER)} == {"default-pool", *POOL_PAIRS}
    pool = read(*POOLS, "describe", "ironwood", *CLUSTER)
    assert pool["placementPolicy"] == {"policyName": "cube", "tpuTopology": "2x2x2"}
    assert (pool["config"]["flexStart"], pool["autoscaling"]["maxNodeCount"], pool["status"]) == (True, 2, "RUNNING")
    assert {found["name"] for found in read(*POLICIES, "list")} == set(POLICY_PAIRS)
    workload = read(*POLICIES, "describe", "near", REGION)["workloadPolicy"]
    assert workload == {"type": "HIGH_THROUGHPUT", "maxTopologyDistance": "BLOCK"}
