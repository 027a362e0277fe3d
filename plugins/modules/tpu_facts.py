#!/usr/bin/python
# Copyright (c) The flexstart.gcp maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: tpu_facts
short_description: Find a host's TPU slice, rank and Ray labels
version_added: 0.1.0
description:
  - Reads E(TPU_NAME), E(TPU_WORKER_ID), E(TPU_ACCELERATOR_TYPE) and E(TPU_TOPOLOGY), and asks the metadata server for
    what they leave open. E(GCE_METADATA_HOST) names another metadata server.
  - A host without a TPU, or with a silent metadata server, gets no labels and does not fail.
  - Needs neither root nor any Python library.
extends_documentation_fragment:
  - flexstart.gcp.attributes.info
options:
  timeout:
    description: How long to wait for the metadata server in all. Write it like V(5s) or a number of seconds.
    type: raw
    default: 1s
"""

EXAMPLES = r"""
- name: Find this host's place in its slice
  flexstart.gcp.tpu_facts:

- name: Act on worker 0 of each slice
  ansible.builtin.debug:
    msg: "{{ ansible_facts.tpu.slice_name }} has {{ ansible_facts.tpu.hosts }} hosts"
  when: ansible_facts.tpu.is_head
"""

RETURN = r"""
ansible_facts:
  description: The facts.
  returned: success
  type: dict
  contains:
    tpu:
      description: Every key is always there. What is unknown is null.
      type: dict
      contains:
        present: {description: "Whether a TPU type, topology or worker id was found.", type: bool}
        slice_name: {description: The slice's name., type: str}
        worker_id: {description: "The host's rank in the slice, from 0.", type: int}
        is_head: {description: Whether this is worker 0 of its slice., type: bool}
        tpu_type: {description: The type as Google reports it., type: str, sample: tpu7x-16}
        topology: {description: The slice's topology., type: str, sample: 2x2x2}
        chips: {description: Chips in the slice., type: int}
        chips_per_host: {description: Chips on each host., type: int}
        hosts: {description: How many hosts the slice has., type: int}
        ray_labels:
          description: Ray's node labels. Values are strings, and an unknown one is left out.
          type: dict
          sample:
            ray.io/tpu-slice-name: ironwood
            ray.io/tpu-worker-id: "0"
            ray.io/tpu-topology: 2x2x2
            ray.io/tpu-pod-type: v7x-16
            ray.io/accelerator-type: TPU-V7X
        ray_resources:
          description: The custom resources through which Ray reserves a slice. Ray counts C(TPU) itself.
          type: dict
          sample: {ironwood: 1, TPU-v7x-16-head: 1}
        metadata_silent: {description: Whether the metadata server was asked and did not answer., type: bool}
"""

import os

from ..module_utils._core.durations import parse_timeout
from ..module_utils._host.metadata import read_attributes
from ..module_utils._module import Module
from ..module_utils._tpu.host_facts import METADATA_KEYS, Sources, host_facts


def main() -> None:
    with Module({"timeout": {"type": "raw", "default": "1s"}}) as module:
        seconds = parse_timeout("timeout", module.params["timeout"])
        facts, warnings = host_facts(Sources(os.environ, lambda: read_attributes(METADATA_KEYS, os.environ, seconds)))
        module.warn(warnings)
        module.exit(ansible_facts={"tpu": facts})


if __name__ == "__main__":
    main()
