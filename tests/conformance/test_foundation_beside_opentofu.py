from stacks import FOUNDATION, add_nat_with_gcloud, tofu_foundation


def test_what_it_made_is_adopted_with_no_write_and_outlives_our_teardown(cloud, peers, ours, assert_ok):
    peers.configure_tofu(**tofu_foundation())
    peers.tofu("apply", "-auto-approve")
    add_nat_with_gcloud(peers)
    made = cloud.resources()
    assert [len(made[kind]) for kind in ("networks", "subnetworks", "accounts", "buckets")] == [3, 10, 2, 2]

    assert_ok("_foundation", step="converge", variables=FOUNDATION)
    assert_ok("_foundation", step="teardown", variables=FOUNDATION, teardown={"may_remove": True})
    assert "No changes" in peers.tofu("plan")

    peers.tofu("destroy", "-auto-approve")
    assert not any(cloud.resources().values())
