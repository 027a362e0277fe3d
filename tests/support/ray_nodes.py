"""A TPU worker as the ray_tpu role wants it, from the role's own defaults."""

import yaml
from ansible_runs import ROOT
from tpu_hosts import environment

from ansible_collections.flexstart.gcp.plugins.module_utils._ray.node import wanted_node
from ansible_collections.flexstart.gcp.plugins.module_utils._ray.settings import parse_settings
from ansible_collections.flexstart.gcp.plugins.module_utils._tpu.host_facts import Sources, host_facts

ROLE_DEFAULTS = yaml.safe_load((ROOT / "roles/ray_tpu/defaults/main.yml").read_text())
DEFAULTS = {name.removeprefix("ray_tpu_"): value for name, value in ROLE_DEFAULTS.items()} | {
    "state": "",
    "install": "",
}
FACTS = host_facts(Sources(environment(worker=1), dict))[0]


def node(head_ips=(), **variables):
    return wanted_node(parse_settings(DEFAULTS | {"head_address": "192.0.2.9"} | variables, "{}"), FACTS, head_ips)
