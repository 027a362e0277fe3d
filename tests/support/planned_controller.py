"""A Slurm controller for the planner's tests: real files, and no daemon."""

from slurm_partitions import A4

from ansible_collections.flexstart.gcp.plugins.module_utils._host.files import apply_changes, read_text
from ansible_collections.flexstart.gcp.plugins.module_utils._slurm.controller.daemon import Daemon
from ansible_collections.flexstart.gcp.plugins.module_utils._slurm.controller.partitions import parse_partitions
from ansible_collections.flexstart.gcp.plugins.module_utils._slurm.controller.planner import plan_controller
from ansible_collections.flexstart.gcp.plugins.module_utils._slurm.controller.state import (
    FoundController,
    WantedController,
)

SITE = """\
ClusterName=lab
SlurmctldHost=head(10.0.0.2)
SlurmctldParameters=enable_configless
NodeName=cpu[1-2] CPUs=4
PartitionName=batch Nodes=cpu[1-2]
"""
GPU = {**A4, "node_prefix": "gpu"}


class Controller:
    """A folder of Slurm's files, and the memory of a daemon that has loaded them."""

    def __init__(self, folder):
        self.folder = folder
        self.conf = folder / "slurm.conf"
        self.conf.write_text(SITE)
        self.state = {"version": (22, 5), "hostname": "head"}

    def found(self):
        texts = {"slurm_text": read_text(self.conf), "gres_text": read_text(self.folder / "gres.conf")}
        return FoundController(Daemon(str(self.conf), "/usr/bin"), **texts, **self.state)

    def plan(self, *items, **options):
        parsed = parse_partitions({"partitions": list(items)})
        present, absent = [p.record for p in parsed if p.record], [p.name for p in parsed if not p.record]
        return plan_controller(WantedController(present, absent, b"", conf=str(self.conf), **options), self.found())

    def apply(self, *items, **options):
        plan = self.plan(*items, **options)
        apply_changes(plan.slurm_changes)
        nodes = set(plan.rendered.each_node())
        self.state.update(config=plan.config, records=plan.records, loaded=plan.rendered, nodes=nodes)
        return plan

    def add(self, lines):
        self.conf.write_text(self.conf.read_text() + lines)
