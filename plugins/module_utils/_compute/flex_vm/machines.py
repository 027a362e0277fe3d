# Copyright (c) The flexstart.gcp maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The machine types whose figures, network cards and placement limits we know."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

# The most VMs in one managed instance group, and so in one job.
GROUP_LIMIT = 1000
BOOT_DISK_TYPE = "hyperdisk-balanced"
# Compute Engine does not combine flex-start with a workload policy for these.
NO_WORKLOAD_POLICY = ("a3-megagpu-", "a3-highgpu-")


@dataclass(frozen=True)
class Family:
    name: str
    rdma_nic_type: str
    rdma_nics: int
    # The most VMs that fit within each max_topology_distance.
    group_sizes: Mapping[str, int]
    rdma_profile: str = "roce"  # The end of the name of its RDMA network's profile.
    has_second_gvnic: bool = True


H4D = Family("H4D", "IRDMA", 1, {"SUBBLOCK": 22, "BLOCK": 150, "CLUSTER": GROUP_LIMIT}, "falcon", False)
A3_ULTRA = Family("A3 Ultra", "MRDMA", 8, {"SUBBLOCK": 22, "BLOCK": 256})
A4 = Family("A4", "MRDMA", 8, {"SUBBLOCK": 22, "BLOCK": 150, "CLUSTER": GROUP_LIMIT})


@dataclass(frozen=True)
class Machine:
    family: Family
    cores_per_socket: int
    threads_per_core: int
    memory_gib: int
    gpus: int = 0
    gpu_type: str = ""
    has_local_ssd: bool = False
    sockets: int = 2

    def node_options(self) -> dict[str, str]:
        """The figures of a node line in slurm.conf."""
        figures = {
            "CPUs": self.sockets * self.cores_per_socket * self.threads_per_core,
            "Boards": 1,
            "SocketsPerBoard": self.sockets,
            "CoresPerSocket": self.cores_per_socket,
            "ThreadsPerCore": self.threads_per_core,
            # Linux reports less than the nominal size, and Slurm drains a node that has less than its line says.
            "RealMemory": self.memory_gib * (1024 - 30) - 400,
        }
        options = {key: str(value) for key, value in figures.items()}
        return {**options, "Gres": f"gpu:{self.gpus}"} if self.gpus else options


MACHINES = {
    "a3-ultragpu-8g": Machine(A3_ULTRA, 56, 2, 2952, gpus=8, gpu_type="h200", has_local_ssd=True),
    "a4-highgpu-8g": Machine(A4, 56, 2, 3968, gpus=8, gpu_type="b200", has_local_ssd=True),
    "h4d-standard-192": Machine(H4D, 96, 1, 720),
    "h4d-highmem-192": Machine(H4D, 96, 1, 1488),
    "h4d-highmem-192-lssd": Machine(H4D, 96, 1, 1488, has_local_ssd=True),
    "h4d-megamem-192": Machine(H4D, 96, 1, 3024),
    "h4d-megamem-192-lssd": Machine(H4D, 96, 1, 3024, has_local_ssd=True),
}
