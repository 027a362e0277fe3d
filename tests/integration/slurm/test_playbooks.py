from slurm_partitions import A4

TEMPLATE = {"name": "trainer", "region": "us-central1", "machine_type": "a4-highgpu-8g", "image": "family/slurm-node"}


def play(*tasks, **variables):
    # Any attempt to reach the host fails: nothing listens on the port.
    connection = {"ansible_host": "127.0.0.1", "ansible_port": 9}
    return [{"hosts": "head", "gather_facts": False, "vars": {**connection, **variables}, "tasks": list(tasks)}]


def test_validation_and_an_empty_list_contact_nothing(cloud, playbook):
    validate = {"include_role": {"name": "flexstart.gcp.slurm_flex", "tasks_from": "validate"}}
    run = playbook(
        play(
            {"include_role": {"name": "flexstart.gcp.slurm_flex"}, "vars": {"slurm_flex_partitions": None}},
            {"assert": {"that": ["slurm_flex_result.partitions == []"]}},
            {**validate, "vars": {"slurm_flex_partitions": [A4]}},
            {**validate, "vars": {"slurm_flex_partitions": [A4, {**A4, "name": "b", "machine_type": "a4-mega"}]}},
        ),
        "--inventory=head,",
    )
    assert (run.failed, run.count("unreachable"), cloud.calls) == (1, 0, [])
    assert "slurm_flex_partitions[1] (b): machine_type: 'a4-mega' is not one of a3-ultragpu-8g" in run.output


def test_a_template_has_one_name_whether_its_sources_come_from_ansibles_zip_or_the_checkout(
    cloud, playbook, run_module
):
    assert run_module("compute_flex_template", TEMPLATE)["changed"]
    run = playbook(
        [{"hosts": "localhost", "gather_facts": False, "tasks": [{"flexstart.gcp.compute_flex_template": TEMPLATE}]}]
    )
    assert (run.rc, run.changed) == (0, 0), run.output
