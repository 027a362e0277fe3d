import pytest

NAME = "acme-data"


@pytest.fixture
def bucket(run):
    return lambda **options: run("storage_bucket", **{"name": NAME, "location": "us-central1", **options})


@pytest.fixture
def refusal(refuse):
    return lambda **options: refuse("storage_bucket", **{"name": NAME, "location": "us-central1", **options})


@pytest.fixture
def theirs(cloud):
    body = {"name": NAME, "location": "us-central1", "labels": {"owner": "data"}}
    cloud.request("POST", "storage/v1/b?project={project}", body)


def test_a_buckets_life(cloud, bucket, stored):
    predicted = bucket(hierarchical_namespace=True, check=True)
    assert not cloud.writes
    made = bucket(hierarchical_namespace=True)
    assert (made["diff"], made["buckets"]) == (predicted["diff"], predicted["buckets"])
    body = stored("buckets")[NAME]
    assert body["iamConfiguration"] == {
        "uniformBucketLevelAccess": {"enabled": True},
        "publicAccessPrevention": "enforced",
    }
    assert body["hierarchicalNamespace"] == {"enabled": True}
    again = bucket(name=f" gs://{NAME}/", location="US-CENTRAL1", soft_delete="168h")
    assert again["buckets"] == [{**made["buckets"][0], "changed": False, "actions": []}] and len(cloud.calls) == 1

    bucket(soft_delete=0, labels={"team": "vision"})
    body = stored("buckets")[NAME]
    assert body["softDeletePolicy"] == {"retentionDurationSeconds": "0"}
    assert body["labels"] == {"flexstart-made": "1", "team": "vision"}
    assert not bucket(soft_delete=False, labels={})["changed"]
    assert bucket(state="absent")["changed"] and not bucket(state="absent")["changed"] and not stored("buckets")


def test_grants_are_added_beside_others(cloud, run, bucket):
    run("iam_service_account", name="ml-nodes")
    bucket(readers="Group:ml@example.com")
    cloud.lose_reply("buckets.setIamPolicy")
    assert bucket(readers="user:ann@example.com", writers="ml-nodes")["buckets"][0]["actions"] == ["grant"]
    assert {each["role"]: each["members"] for each in cloud.iam_policy(NAME)["bindings"]} == {
        "roles/storage.objectViewer": ["group:ml@example.com", "user:ann@example.com"],
        "roles/storage.objectUser": ["serviceAccount:ml-nodes@sandbox-project.iam.gserviceaccount.com"],
    }
    assert not bucket(readers="user:Ann@example.com")["changed"]


def test_the_projects_own_is_adopted_as_it_is_and_never_deleted(cloud, theirs, bucket, refusal, stored):
    assert not bucket()["changed"]
    cloud.add_object(NAME, "public.html")
    assert "may shut out their readers" in refusal(public_access_prevention=True, disrupt="if_idle")
    bucket(public_access_prevention=True, disrupt="always")
    assert stored("buckets")[NAME]["labels"] == {"owner": "data"}
    assert "flexstart.gcp did not make it" in refusal(state="absent", disrupt="always")


@pytest.mark.parametrize("readable", [False, True])
def test_another_projects_is_never_adopted(cloud, bucket, refusal, readable):
    cloud.add_foreign_bucket(NAME, readable)
    assert "it belongs to another project" in refusal()
    assert not bucket(state="absent")["changed"]


def test_a_name_that_is_taken_at_the_last_moment_is_not_taken_for_ours(cloud, bucket):
    cloud.before_call(lambda call: call.write and cloud.add_foreign_bucket(NAME))
    assert "it belongs to another project" in bucket(fails=True)["msg"]


@pytest.mark.parametrize("live", [True, False])
def test_no_object_is_ever_deleted(cloud, bucket, refusal, live):
    bucket()
    cloud.add_object(NAME, "step-100", live)
    assert "it has objects" in refusal(state="absent", disrupt="always")


def test_the_right_to_list_caches_matters_only_if_the_deletion_is_refused(cloud, bucket):
    cloud.deny("anywhereCaches.list")
    bucket()
    assert bucket(state="absent")["changed"]
    bucket()
    cloud.add_cache(NAME)
    assert "storage.anywhereCaches.list" in bucket(state="absent", fails=True)["msg"]
    cloud.clear_faults()
    assert "It has an Anywhere Cache" in bucket(state="absent", fails=True)["msg"]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"location": "us"}, 'location is "us-central1" but should be "us"'),
        ({"hierarchical_namespace": False}, "hierarchical_namespace is true but should be false"),
        ({"uniform_access": False}, "cannot be turned off"),
    ],
)
def test_what_cannot_change_is_refused(bucket, refusal, options, words):
    bucket(hierarchical_namespace=True)
    assert words in refusal(**options, disrupt="always")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        *(({"name": name}, "a bucket's name") for name in ("Acme", "ab", "n" * 64, "a/b/c", "my-google", "10.0.0.1")),
        ({"location": None}, "location must be set to create it"),
        ({"location": "us-central1-b"}, "Did you mean us-central1?"),
        *(({"location": place}, "is not a region") for place in ("Iowa City", "Iowa", "usa")),
        ({"soft_delete": "1d"}, "from 7d to 90d"),
        ({"soft_delete": 7}, "needs a unit"),
        ({"hierarchical_namespace": True, "uniform_access": False}, "needs uniform_access"),
        ({"labels": {"Team": "x"}}, "a label's key"),
        ({"labels": {"flexstart-made": "1"}}, "is the mark"),
        ({"readers": "ann@example.com"}, "user:ADDRESS"),
        *(
            ({"readers": member}, "is not somebody who can be given a role")
            for member in ("allUsers", "user:ann", "serviceAccount:ml-nodes", "group: ml@example.com", "domain:a@b.c")
        ),
    ],
)
def test_bad_input(refusal, options, words):
    assert words in refusal(**options)


@pytest.mark.parametrize(
    "member",
    [
        "domain:example.com",
        "serviceAccount:acme-ml.svc.id.goog[vision/trainer]",
        "principal://iam.googleapis.com/projects/1/locations/global/workloadIdentityPools/p/subject/ns/a/sa/b",
    ],
)
def test_other_kinds_of_member_are_taken_as_written(bucket, member):
    (diff,) = bucket(readers=[member], check=True)["diff"]
    assert diff["after"]["new_grants"] == [f"roles/storage.objectViewer for {member}"]


def test_an_object_that_comes_between_two_tries_stops_a_lock(cloud, theirs, bucket):
    cloud.fail("buckets.patch", 503)
    cloud.before_call(lambda call: call.write and cloud.add_object(NAME, "index.html"))
    assert "has objects now" in bucket(uniform_access=True, fails=True)["msg"]
