---
minor_changes:
  - Every role and module reads booleans, lists, sizes, labels and topologies alike, and takes each form that any of them
    took before.
  - O(flexstart.gcp.gke_tpu_nodepool#module:api_endpoints) and its environment variables work for any Google API.
  - compute_flex_template, slurm_flex - a template's name no longer depends on the text of the node's start-up program,
    but on its version. The first run after this upgrade makes one new version of each template. Queued and running jobs
    keep the old one.
bugfixes:
  - teardown - a pool that asks for nodes while its deletion waits is no longer deleted under C(if_idle).
  - teardown - slices that the request playbook made stay, even if the inventory has a pool of the same name.
  - teardown - a policy that C(workload_policy) names by its path stays, as one given by name does.
  - gke_tpu_nodepool, ray_tpu, slurm_flex - a change that is allowed only while a resource is idle checks that again
    just before every try.
  - slurm_flex - on Slurm 22.05, nodes whose registration was refused no longer stay unusable with their GPUs counted as
    in use.
  - compute_flex_template - C(state) in the result says what exists after a failed creation or deletion.
  - slurm_flex, compute_flex_template - a label with a capital outside ASCII is refused at once, and not later by Google.
  - A list of only commas, a number of hundreds of digits, or text in place of a dictionary such as C(gcp_auth) is refused
    with the variable's name.
