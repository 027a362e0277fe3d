"""Other people's slurm.conf: what our lines are shielded from, what is refused, and what only gets a warning."""

import re
from dataclasses import replace

import pytest
from ansible_runs import ROOT
from planned_controller import GPU, SITE
from slurm_partitions import A4, H4D

from ansible_collections.flexstart.gcp.plugins.module_utils._core.errors import InputError
from ansible_collections.flexstart.gcp.plugins.module_utils._slurm.controller.daemon import Job
from ansible_collections.flexstart.gcp.plugins.module_utils._slurm.controller.identity import describe_access
from ansible_collections.flexstart.gcp.plugins.module_utils._slurm.records import parse_partition

TOOLKIT = "ResumeProgram=/slurm/scripts/resume_wrapper.sh\nSuspendProgram=/slurm/scripts/suspend_wrapper.sh"
WHOLE_MEMORY = "3943792"
TREE = """\
---
- cluster_default: true  # flat: true
  topology: racks
  tree:
    switches:
      - switch: s0
        nodes: "cpu[1-2]"
"""


def options_of(plan):
    return set(" ".join([*plan.rendered.nodes.values(), *plan.rendered.partitions]).split())


@pytest.mark.parametrize(
    ("lines", "added"),
    [
        ("PartitionName=DEFAULT Default=YES MaxTime=60 State=DOWN OverSubscribe=FORCE", "Default=NO"),
        ("partitionname=default minnodes=2\nPartitionName=DEFAULT Hidden=YES", "MinNodes=0 Hidden=NO"),
        ("PartitionName=DEFAULT MaxCPUsPerNode=8 Alternate=batch", 'MaxCPUsPerNode=UNLIMITED Alternate=""'),
        ("PartitionName=DEFAULT DefaultTime=30 ExclusiveUser=YES AllowGroups=ALL", "AllowGroups=ALL"),
        ("DefMemPerNode=2000", f"DefMemPerNode={WHOLE_MEMORY}"),
        ("PartitionName=DEFAULT DefMemPerCPU=500", f"DefMemPerNode={WHOLE_MEMORY}"),
        ("MaxMemPerCPU=2048", f"MaxMemPerNode={WHOLE_MEMORY}"),
        ("DefMemPerGPU=1000 DefCpuPerGPU=2", "DefMemPerGPU=0 DefCpuPerGPU=0"),
        ("OverTimeLimit=UNLIMITED\nPreemptMode=REQUEUE", "OverTimeLimit=0 PreemptMode=OFF"),
        ("DefMemPerCPU=0 OverTimeLimit=0 PreemptMode=off MaxNodeCount=6 MaxTasksPerNode=224", ""),
        ("NodeName=DEFAULT Feature=old Weight=9 TmpDisk=9000", 'Features="" Weight=1 TmpDisk=0'),
        ("NodeName=DEFAULT CoreSpecCount=2 MemSpecLimit=4096", "CoreSpecCount=0 MemSpecLimit=0"),
        ("NodeName=DEFAULT Sockets=4 Procs=8 RealMemory=8000 State=DOWN Port=7003", ""),
        ("SlurmdPort=7000\nNodeName=DEFAULT Port=[7001-7002]", "Port=7000"),
    ],
)
def test_our_lines_are_shielded_from_the_sites_defaults(controller, lines, added):
    plain = options_of(controller.plan(GPU))
    controller.add(lines + "\n")
    plan = controller.apply(GPU)
    assert (options_of(plan), plan.warnings) == (plain | set(added.split()), [])
    assert controller.plan(GPU).reload is None


def test_what_the_user_sets_is_never_overruled_by_a_shield(controller):
    partition = {
        **GPU,
        "slurm_options": {"default": True, "DefMemPerCPU": 900, "PriorityTier": 7},
        "node_options": {"Feature": "new", "MemSpecLimit": 792},
    }
    plain = options_of(controller.plan(partition))
    controller.add("DefMemPerNode=9 MaxMemPerCPU=9\nPartitionName=DEFAULT Default=YES Priority=3\n")
    controller.add("NodeName=DEFAULT Features=old\n")
    assert options_of(controller.plan(partition)) - plain == {"MaxMemPerNode=3943000", "Priority=7"}


@pytest.mark.parametrize(
    ("figures", "layout"),
    [
        ({"CPUs": 96}, "Boards=1 SocketsPerBoard=96 CoresPerSocket=1 ThreadsPerCore=1"),
        ({"CPUs": 96, "CoresPerSocket": 24, "ThreadsPerCore": 2}, "Boards=1 SocketsPerBoard=2"),
        ({"Sockets": 2, "CoresPerSocket": 48}, "Boards=1 SocketsPerBoard=2 ThreadsPerCore=1 CPUs=96"),
    ],
)
def test_the_sites_cpu_layout_does_not_complete_ours(controller, figures, layout):
    plain = options_of(controller.plan({**H4D, "node_options": figures}))
    controller.add("NodeName=DEFAULT CPUs=32 SocketsPerBoard=2 CoresPerSocket=8 ThreadsPerCore=2\n")
    assert options_of(controller.plan({**H4D, "node_options": figures})) - plain == set(layout.split())


def test_a_partition_that_goes_without_the_sites_access_rules_says_so(controller):
    controller.add("PartitionName=DEFAULT AllowGroups=hpc RootOnly=YES DefaultTime=14-0\n")
    plan = controller.plan({**GPU, "default_time": None})
    assert {"AllowGroups=ALL", "RootOnly=NO", "DefaultTime=10063"} <= options_of(plan)
    assert "does not inherit AllowGroups=hpc RootOnly=YES" in plan.warnings[0]
    assert not controller.plan({**GPU, "slurm_options": {"AllowGroups": "hpc", "RootOnly": False}}).warnings


@pytest.mark.parametrize(
    ("lines", "words"),
    [
        (TOOLKIT, "Cluster Toolkit controller.*dws_flex"),
        ("ResumeProgram=/slurm/scripts/resume.py", "Cluster Toolkit controller"),
        ('PowerAction=up Location=slurmctld Program="/a b"\nResumeProgram=up', "ResumeProgram to the PowerAction up"),
        ("PartitionName=DEFAULT QOS=small AllocNodes=head", "inherits QOS=small AllocNodes=head.*slurm_options"),
        ("PartitionName=DEFAULT OptionOfALaterRelease=1", "inherits OptionOfALaterRelease=1"),
        ("NodeName=DEFAULT CpuSpecList=0-3", "inherits CpuSpecList=0-3 from NodeName=DEFAULT.*node_options"),
        ("MaxTasksPerNode=128", "MaxTasksPerNode is 128.*224 CPUs"),
        ("MaxNodeCount=5", "MaxNodeCount=5.*at least 6"),
        ("SlurmctldParameters=enable_configless,max_powered_nodes=5", "room for only 3 nodes, so a job of 4"),
        ("CommunicationParameters=EnableIPv6,DisableIPv4", "DisableIPv4"),
        ("FrontendName=front", "FrontendName"),
        ("PartitionName=more Nodes=cpu1,gpu-1", "PartitionName=more takes in nodes of partition a4"),
        ("TopologyPlugin=topology/tree", r"'SwitchName=flexstart-a4 Nodes=gpu-\[0-3\]'"),
        ("TopologyPlugin=topology/block", r"'BlockName=flexstart-a4 Nodes=gpu-\[0-3\]'"),
        ("TopologyPlugin=topology/3d_torus", "coordinates"),
        ("TopologyPlugin=topology/hypercube", "hypercube cannot place"),
    ],
)
def test_an_obstacle_refuses_a_new_site_and_warns_one_that_has_our_partitions(controller, lines, words):
    controller.add(lines + "\n")
    with pytest.raises(InputError, match=words):
        controller.plan(GPU)

    controller.conf.write_text(SITE)
    controller.apply(GPU)
    controller.conf.write_text(f"{SITE}{lines}\nInclude flexstart.conf\n")
    assert any(re.search(words, warning) for warning in controller.plan(GPU).warnings)
    assert controller.plan({**GPU, "state": "absent"}).release == ["a4"]


def test_a_change_that_would_stop_slurmctld_is_refused_everywhere(controller):
    controller.add("MaxNodeCount=6\n")
    controller.apply(GPU)
    with pytest.raises(InputError, match=r"Nothing was changed: .*MaxNodeCount=6"):
        controller.plan({**GPU, "max_nodes": 5})
    controller.state["nodes"].add("dynamic")
    with pytest.raises(InputError, match="would not start with 7 nodes"):
        controller.plan({**GPU, "max_time": "1h"})
    many = [{**A4, "name": f"p{number}", "max_nodes": 10000} for number in range(7)]
    with pytest.raises(InputError, match="70007 nodes, and Slurm holds 65536"):
        controller.plan(*many)


def test_obstacles_that_depend_on_the_partition(controller):
    controller.add("NodeSet=fast Feature=ib\nPartitionName=DEFAULT DefMemPerNode=2000\n")
    (controller.folder / "gres.conf").write_text("Name=gpu File=/dev/nvidia0\nName=licence Count=3\n")
    with pytest.raises(InputError) as refused:
        controller.plan({**H4D, "node_options": {"Features": "amd,ib"}, "slurm_options": {"DefMemPerCPU": 900}})
    memory, node_set, device = refused.value.msg.splitlines()
    assert "inherits DefMemPerNode=2000" in memory and "NodeSet=fast takes in" in node_set
    assert "lacks /dev/nvidia0" in device


def test_another_clouds_resume_program_is_not_the_toolkits(controller):
    controller.add(f"ResumeProgram={controller.folder}/resume.py\n")
    assert not controller.plan(GPU).warnings
    (controller.folder / "slurmsync.py").touch()
    with pytest.raises(InputError, match="Cluster Toolkit"):
        controller.plan(GPU)


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("head(10.0.0.2)", "head", r"short name.*SlurmctldHost=head\(IP\)"),
        ("head(10.0.0.2)", "head(head-eth0)", "controller as head-eth0"),
        ("head(10.0.0.2)", "head.us-central1-a.c.acme.internal", None),
        ("enable_configless", "enable_configless,max_powered_nodes=3", "only 1 flex-start nodes"),
        ("ClusterName", "JobRequeue=0\nClusterName", "--requeue"),
        ("ClusterName", "SchedulerParameters=nohold_on_prolog_fail\nClusterName", "new VMs again and again"),
        ("ClusterName", "KillWait=600\nClusterName", "KillWait is 600 s"),
    ],
)
def test_what_only_needs_knowing(controller, old, new, words):
    controller.conf.write_text(SITE.replace(old, new))
    warnings = controller.plan({**GPU, "max_nodes_per_job": 1}).warnings
    assert [bool(re.search(words, warning)) for warning in warnings] == [True] * bool(words)


@pytest.mark.parametrize(
    ("lines", "listed"), [("", "Include more.conf\n"), ("TopologyParam=TopoOptional\n", "SwitchName=a Nodes=cpu1\n")]
)
def test_a_tree_that_lets_jobs_have_our_nodes(controller, lines, listed):
    controller.add(f"TopologyPlugin=topology/tree\n{lines}")
    (controller.folder / "topology.conf").write_text(listed)
    (controller.folder / "more.conf").write_text("SwitchName=a Nodes=cpu1,gpu-[0-1]\nswitchname=b nodes=gpu-[2-3]\n")
    assert not controller.plan(GPU).warnings


@pytest.mark.parametrize(
    ("text", "option"),
    [
        (TREE + "- topology: flexstart\n  flat: true\n", "Topology=flexstart"),
        ("  - {topology: any, flat: True}\n  - {topology: b, cluster_default: true, block: {}}\n", "Topology=any"),
        (TREE.replace("cpu[1-2]", "cpu[1-2],gpu-[0-3]"), ""),
        (TREE.replace("true  #", "false #") + "- topology: any\n  cluster_default: true\n  flat: true\n", ""),
    ],
)
def test_a_topology_yaml_that_has_a_place_for_our_nodes(controller, text, option):
    controller.state["version"] = (25, 5)
    plain = options_of(controller.plan(GPU))
    (controller.folder / "topology.yaml").write_text(text)
    assert options_of(controller.plan(GPU)) - plain == set(option.split())


def test_a_topology_yaml_without_one_counts_from_25_05(controller):
    (controller.folder / "topology.yaml").write_text(TREE)
    assert not controller.plan(GPU).warnings
    controller.state["version"] = (25, 5)
    with pytest.raises(InputError, match=r"topology\.yaml .* '- topology: flexstart' and '  flat: true'"):
        controller.plan(GPU)
    assert not controller.plan({**GPU, "slurm_options": {"Topology": "racks"}}).warnings


def test_a_site_that_keeps_partitions_over_a_reconfigure_is_restarted(controller):
    controller.add("ReconfigFlags=KeepPartInfo\n")
    controller.apply(GPU)
    assert controller.plan({**GPU, "max_time": "1h"}).reload == "restart"


@pytest.mark.parametrize(
    ("lines", "key", "uses_munge"),
    [
        ("AuthType=auth/slurm\nCredType=cred/slurm", "slurm.key", False),
        ("AuthType=slurm", "slurm.key", True),
        ("AuthType=auth/slurm\nCredType=cred/slurm", "slurm.jwks", False),
    ],
)
def test_nodes_get_the_key_that_the_controller_uses(controller, lines, key, uses_munge):
    assert describe_access(controller.found().site(), controller.folder) == {"conf_server": "10.0.0.2:6817"}
    controller.add(lines + "\n")
    (controller.folder / key).touch()
    access = describe_access(controller.found().site(), controller.folder)
    assert (access["key_path"], access["uses_munge"]) == (str(controller.folder / key), uses_munge)


@pytest.fixture
def upgraded(controller):
    """A controller with the partition that release 0.1.0 stored, and the inventory's item for it."""
    record = parse_partition((ROOT / "tests/released/0.1.0/partition.json").read_text())
    record = replace(record, nodes="gpu-[0-3]")
    item = {**GPU, "default_time": None, "slurm_options": {"SuspendTime": 2, "SuspendTimeout": 5}}
    controller.add("NodeName=DEFAULT TmpDisk=9000\nPartitionName=DEFAULT AllowGroups=hpc DefaultTime=30\n")
    controller.state.update(version=(24, 11), records={"a4": record})
    controller.apply()
    return item


@pytest.mark.parametrize(
    ("jobs", "allow_restart"), [([Job("1", ("a4",), ("gpu-0",))], True), ([], False)], ids=["busy", "no-restart"]
)
def test_an_upgrade_leaves_the_nodes_alone_until_it_does_no_harm(controller, upgraded, jobs, allow_restart):
    controller.state["jobs"] = jobs
    for _run in range(2):
        plan = controller.apply(upgraded, allow_restart=allow_restart)
        assert (plan.slurm_changes, plan.reload, plan.cancel) == ([], None, [])
        assert "Gres=gpu:8" in options_of(plan) and "keeps its node lines for now" in plan.warnings[0]

    controller.state["jobs"] = [Job("2", ("a4",), ())]
    plan = controller.apply(upgraded)
    assert {"Gres=gpu:b200:8", "TmpDisk=0"} <= options_of(plan)
    assert (plan.reload, plan.cancel, plan.warnings) == ("restart", [], [])
    controller.state["jobs"] = jobs
    assert controller.plan(upgraded, allow_restart=allow_restart).reload is None


def test_an_upgrade_opens_a_partition_to_nobody_new(controller, upgraded):
    for _run in range(2):
        assert not re.search("AllowGroups|DefaultTime", controller.apply(upgraded).rendered.slurm_text())
