import pytest

from ansible_collections.flexstart.gcp.plugins.module_utils._project import iam

NODES = "ml-nodes@sandbox-project.iam.gserviceaccount.com"
MEMBER = f"serviceAccount:{NODES}"
NODE_ROLES = ["roles/artifactregistry.reader", "roles/container.defaultNodeServiceAccount"]
ON_WEEKDAYS = {"title": "weekdays", "expression": "request.time.getDayOfWeek() < 6"}
AUDIT = [{"service": "allServices", "auditLogConfigs": [{"logType": "DATA_READ"}]}]


@pytest.fixture
def account(run):
    return lambda **options: run("iam_service_account", **{"name": "ml-nodes", "purpose": "gke_nodes", **options})


@pytest.fixture
def refusal(refuse):
    return lambda **options: refuse("iam_service_account", **{"name": "ml-nodes", **options})


def bind(cloud, role, member, **more):
    """As somebody else."""
    policy = cloud.iam_policy()
    policy.update(version=3, bindings=[*policy["bindings"], {"role": role, "members": [member], **more}])
    body = {"policy": {**policy, "auditConfigs": AUDIT}, "updateMask": "bindings,auditConfigs"}
    cloud.request("POST", "v3/projects/{project}:setIamPolicy", body)


def roles_of(cloud, member, resource=""):
    bindings = cloud.iam_policy(resource).get("bindings", ())
    return sorted(each["role"] for each in bindings if member in each["members"] and "condition" not in each)


def test_an_accounts_life(cloud, account, stored):
    before = cloud.iam_policy()["bindings"]
    predicted = account(check=True)
    assert not cloud.writes
    made = account()
    assert (made["diff"], made["service_accounts"]) == (predicted["diff"], predicted["service_accounts"])
    assert made["service_accounts"][0]["email"] == NODES and roles_of(cloud, MEMBER) == NODE_ROLES
    assert [call.name for call in cloud.writes] == ["serviceAccounts.create", "projects.setIamPolicy"]
    assert not account()["changed"] and len(cloud.calls) == 2

    assert account(roles="logging.logWriter", display_name="Nodes")["service_accounts"][0]["actions"] == [
        "update",
        "grant",
    ]
    assert stored("accounts")[NODES]["displayName"] == "Nodes"
    assert not account(purpose=None)["changed"] and len(roles_of(cloud, MEMBER)) == 3
    assert account(state="absent")["changed"] and not account(state="absent")["changed"]
    assert not stored("accounts") and cloud.iam_policy()["bindings"] == before


def test_other_members_conditions_and_audit_settings_survive_a_concurrent_writer(cloud, account):
    account(purpose=None)
    bind(cloud, NODE_ROLES[0], MEMBER, condition=ON_WEEKDAYS)
    bind(cloud, NODE_ROLES[1], "user:ann@example.com")
    rivals = ["user:bo@example.com", "user:cy@example.com"]
    waiting = list(rivals)
    cloud.before_call(lambda call: call.write and waiting and bind(cloud, "roles/viewer", waiting.pop()))
    account()
    assert [call.status for call in cloud.writes] == [409, 409, 200]
    policy = cloud.iam_policy()
    assert roles_of(cloud, MEMBER) == NODE_ROLES and policy["auditConfigs"] == AUDIT
    assert {"role": NODE_ROLES[0], "members": [MEMBER], "condition": ON_WEEKDAYS} in policy["bindings"]
    assert roles_of(cloud, "user:ann@example.com") == [NODE_ROLES[1]]
    assert [roles_of(cloud, rival) for rival in rivals] == [["roles/viewer"]] * 2


def test_a_controller_may_act_as_the_nodes_and_as_nobody_else(cloud, run):
    accounts = [
        {"name": "ml-nodes", "purpose": "slurm_nodes"},
        {"name": "controller", "purpose": "slurm_controller"},
        {"name": "gke-nodes", "purpose": "gke_nodes"},
    ]
    cloud.configure(account_lag_calls=5)
    run("iam_service_account", service_accounts=accounts)
    controller = MEMBER.replace("ml-nodes", "controller")
    assert roles_of(cloud, controller, NODES) == ["roles/iam.serviceAccountUser"]
    assert roles_of(cloud, controller, NODES.replace("ml-", "gke-")) == []
    assert "roles/iam.serviceAccountUser" not in roles_of(cloud, controller)
    assert not run("iam_service_account", service_accounts=accounts)["changed"]


def test_a_late_account_is_waited_for_until_the_deadline_and_the_next_run_finishes(cloud, account):
    cloud.configure(account_lag_calls=10**6)
    assert "within the timeout of 1s" in account(timeout="1s", fails=True)["msg"]
    cloud.reset()
    cloud.configure(account_lag_calls=4)
    account(purpose=None)
    cloud.fail("projects.setIamPolicy", 400, f"Service account {NODES} does not exist.", times=3)
    assert account()["service_accounts"][0]["actions"] == ["grant"] and roles_of(cloud, MEMBER) == NODE_ROLES


def test_somebody_elses_account_is_adopted_and_never_deleted(cloud, account, refusal):
    cloud.request("POST", "v1/projects/{project}/serviceAccounts", {"accountId": "ml-nodes"})
    assert account()["service_accounts"][0]["actions"] == ["grant"]
    assert "flexstart.gcp did not make it" in refusal(state="absent", disrupt="always")


def test_an_account_in_use_stays_unless_allowed(cloud, account, refusal, stored):
    account()
    cloud.add_instance("busy", "us-central1-b", service_account=NODES)
    assert "it is used by VM busy" in refusal(state="absent", disrupt="if_idle")
    account(state="absent", disrupt="always")
    assert not stored("accounts")


def test_a_pool_without_nodes_uses_its_account(account, refusal, pool):
    account()
    pool(tpu_type="v6e-16", node_service_account=NODES)
    assert "it is used by cluster sandbox" in refusal(state="absent")


def test_a_disabled_account_is_not_ok(cloud, account, stored):
    account()
    cloud.edit("accounts", stored("accounts")[NODES]["name"], {"disabled": True})
    assert "is disabled" in account(fails=True)["msg"]


def test_a_role_over_everything_warns(account):
    assert "controls the whole project" in account(roles=["editor"])["warnings"][0]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"name": "nodes"}, "6 to 30"),
        ({"name": "n" * 31}, "6 to 30"),
        ({"name": NODES}, "the part before the @"),
        ({"purpose": "gke"}, "one of gke_nodes, slurm_controller, slurm_nodes"),
        ({"roles": ["roles/storag.admin"]}, "Google has no role roles/storag.admin"),
        ({"roles": ["roles/../x"]}, "is not a role"),
        ({"display_name": "é" * 51}, "at most 100 bytes"),
    ],
)
def test_bad_input(refusal, options, words):
    assert words in refusal(**options)


def test_a_cluster_that_makes_pools_on_demand_uses_their_account(cloud, account, refusal):
    account()
    cloud.edit_cluster({"autoscaling": {"autoprovisioningNodePoolDefaults": {"serviceAccount": NODES}}})
    assert "it is used by cluster sandbox" in refusal(state="absent")


def test_grants_from_a_generator_survive_a_conflict(cloud, account, client):
    account(purpose=None)
    waiting = ["user:bo@example.com"]
    cloud.before_call(lambda call: call.write and waiting and bind(cloud, "roles/viewer", waiting.pop()))
    iam.add_grants(client, iam.project_policy(client), (iam.Grant(role, MEMBER) for role in NODE_ROLES))
    assert roles_of(cloud, MEMBER) == NODE_ROLES
