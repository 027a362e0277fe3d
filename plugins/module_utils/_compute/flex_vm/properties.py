# Copyright (c) The flexstart.gcp maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

"""The machine keys of a partition or a template, and the instance properties that they stand for."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ..._core.durations import format_duration, parse_duration
from ..._core.errors import InputError, one_of
from ..._core.names import check_name
from ..._gcsfuse.node import validate as validate_mounts
from ..._slurm.records import MAX_RUN_DURATION, MIN_RUN_DURATION
from ..._slurm.values import given_keys, listed, located, mapping, matching, whole_number
from .machines import BOOT_DISK_TYPE, MACHINES, Family
from .startup import startup_script

MACHINE_KEYS = (
    "machine_type",
    "image",
    "disk_size_gb",
    "disk_type",
    "subnetwork",
    "additional_networks",
    "node_service_account",
    "network_tags",
    "labels",
    "startup_script",
    "mounts",
    "max_run_duration",
)
NIC_TYPES = ("GVNIC", "MRDMA", "IRDMA", "VIRTIO_NET", "IDPF")

_NAME = r"[a-z]([-a-z0-9]*[a-z0-9])?"
_PROJECT = r"projects/[-a-z0-9.:]+/"
_LABEL = r"[^\W_A-Z](?:[^\WA-Z]|-){0,62}"


@dataclass(frozen=True)
class Nic:
    subnetwork: str | None
    nic_type: str = "GVNIC"
    network: str | None = None


@dataclass(frozen=True)
class Vm:
    machine_type: str
    region: str
    image: str
    disk_size_gb: int | None
    disk_type: str | None
    nics: tuple[Nic, ...]
    service_account: str
    network_tags: tuple[str, ...]
    labels: Mapping[str, str]
    max_run_duration: int | None
    startup_script: str
    mounts: Sequence[Any]
    mount_defaults: Mapping[str, Any]

    @property
    def rdma_subnetworks(self) -> list[str | None]:
        return [nic.subnetwork for nic in self.nics if nic.nic_type.endswith("RDMA")]


def parse_vm(keys: Mapping[str, Any], region: str, mount_defaults: object, *, require_unit: bool) -> Vm:
    """`keys` has no null or blank values."""
    if missing := [key for key in ("machine_type", "image") if key not in keys]:
        raise InputError(f"{' and '.join(missing)} must be set.")
    machine_type = parse_machine_type(keys["machine_type"])
    family = MACHINES[machine_type].family if machine_type in MACHINES else None
    disk_type = check_name("disk_type", keys["disk_type"]) if "disk_type" in keys else None
    if family and disk_type not in (None, BOOT_DISK_TYPE):
        raise InputError(f"disk_type: {machine_type} boots from {BOOT_DISK_TYPE} only, not {disk_type}.")
    size, duration = keys.get("disk_size_gb"), keys.get("max_run_duration")
    first_nic = Nic(_subnetwork("subnetwork", keys["subnetwork"], region) if "subnetwork" in keys else None)
    with located("additional_networks"):
        more_nics = _additional_nics(listed(keys.get("additional_networks")), region, family)
    vm = Vm(
        machine_type=machine_type,
        region=region,
        image=_image(keys["image"]),
        disk_size_gb=None if size is None else whole_number("disk_size_gb", size, 10, 65536),
        disk_type=BOOT_DISK_TYPE if family else disk_type,
        nics=(first_nic, *more_nics),
        service_account=matching(
            "node_service_account", keys.get("node_service_account", "default"), r"default|\S+@\S+", "an email address"
        ),
        network_tags=tuple(sorted({check_name("network_tags", tag) for tag in listed(keys.get("network_tags"))})),
        labels=_labels(keys.get("labels")),
        max_run_duration=None if duration is None else _run_duration(duration, require_unit),
        startup_script=_script(keys.get("startup_script", "")),
        mounts=listed(keys.get("mounts")),
        mount_defaults=mapping("mount_defaults", mount_defaults) if keys.get("mounts") else {},
    )
    subnetworks = [nic.subnetwork for nic in vm.nics]
    if repeated := sorted({name for name in subnetworks if name and subnetworks.count(name) > 1}):
        raise InputError(f"additional_networks: {repeated[0]} is used twice. Each card needs a subnetwork of its own.")
    validate_mounts(vm.mounts, vm.mount_defaults)
    _startup_script(vm, None, None)  # refuses one that is too long
    return vm


def parse_machine_type(value: object) -> str:
    """Any type outside the families that we know may be right. Within them, the table is complete."""
    name = str(value).strip().lower()
    if name.startswith(("a4-", "a3-ultra", "h4d-")) or "-" not in name:
        return one_of("machine_type", value, MACHINES)
    return check_name("machine_type", name)


def _run_duration(value: object, require_unit: bool) -> int:
    seconds = parse_duration("max_run_duration", value, require_unit=require_unit)
    if not MIN_RUN_DURATION <= seconds <= MAX_RUN_DURATION:
        bounds = f"{format_duration(MIN_RUN_DURATION)} to {format_duration(MAX_RUN_DURATION)}"
        raise InputError(f"max_run_duration: {value!r} is outside what flex-start allows, which is {bounds}.")
    return seconds


def _resource(option: str, value: object, pattern: str, expected: str) -> str:
    """A name, a path or a URL; a URL is cut down to its path."""
    text = str(value).strip()
    return matching(option, text[text.find("projects/") :] if "/projects/" in text else text, pattern, expected)


def _image(value: object) -> str:
    expected = "an image, such as NAME, family/NAME or projects/PROJECT/global/images/family/NAME"
    return _resource("image", value, f"(({_PROJECT})?global/images/)?(family/)?{_NAME}", expected)


def _subnetwork(option: str, value: object, region: str) -> str:
    expected = f"a subnetwork in {region}: NAME or projects/PROJECT/regions/{region}/subnetworks/NAME"
    return _resource(option, value, f"(({_PROJECT})?regions/{region}/subnetworks/)?{_NAME}", expected)


def _additional_nics(items: Sequence[Any], region: str, family: Family | None) -> list[Nic]:
    """Unless the items say otherwise, a list that is long enough ends in the family's RDMA cards."""
    nics = []
    for index, item in enumerate(items):
        item = item if isinstance(item, Mapping) else {"subnetwork": item}
        keys = given_keys("a network", item, ("subnetwork", "network", "nic_type"))
        if "subnetwork" not in keys:
            raise InputError("each item needs a subnetwork.")
        is_rdma = family is not None and len(items) >= family.rdma_nics >= len(items) - index
        nic_type = one_of(
            "nic_type", keys.get("nic_type", family.rdma_nic_type if family and is_rdma else "GVNIC"), NIC_TYPES
        )
        network = keys.get("network") and _resource(
            "network", keys["network"], f"(({_PROJECT})?global/networks/)?{_NAME}", "a network's name or path"
        )
        nics.append(Nic(_subnetwork("subnetwork", keys["subnetwork"], region), nic_type, network))
    types = [nic.nic_type for nic in nics]
    if family:
        rdma = [family.rdma_nic_type] * family.rdma_nics
        if types not in ([], ["GVNIC"], rdma, ["GVNIC", *rdma]):
            raise InputError(
                f"{family.name} takes an optional second GVNIC, then either no RDMA card or {family.rdma_nics} of type "
                f"{family.rdma_nic_type}. These {len(types)} items would give {', '.join(types)}."
            )
    return nics


def _labels(value: object) -> dict[str, str]:
    rule = "at most 63 lower-case letters, digits, hyphens and underscores"
    labels = {}
    for key, item in mapping("labels", value).items():
        text = str(item).lower() if isinstance(item, bool) else "" if item is None else item
        name = matching("labels", key, f"(?![0-9]){_LABEL}", f"a label's key: {rule}, starting with a letter")
        labels[name] = matching(f"labels.{name}", text, r"(?:[^\WA-Z]|-){0,63}", f"a label's value: {rule}")
    return labels


def _script(value: object) -> str:
    if not isinstance(value, str):
        raise InputError("startup_script must be the script's text, such as \"{{ lookup('file', 'boot.sh') }}\".")
    return value.lstrip("\ufeff").replace("\r\n", "\n").lstrip()


def _startup_script(vm: Vm, conf_server: str | None, munge_secret_url: str | None) -> str:
    return startup_script(
        {
            "startup_script": vm.startup_script,
            "mounts": vm.mounts,
            "mount_defaults": vm.mount_defaults,
            "munge_secret_url": munge_secret_url,
            "conf_server": conf_server,
        }
    )


def instance_properties(vm: Vm, project: str, conf_server: str | None, munge_secret_url: str | None) -> dict[str, Any]:
    """An instance template's `properties`. The machine type brings its own GPUs and local SSDs."""

    def path(name: str | None, collection: str) -> str | None:
        if name is None or name.startswith("projects/"):
            return name
        return f"projects/{project}/{collection}/{name.removeprefix(collection + '/')}"

    disk = {"sourceImage": path(vm.image, "global/images"), "diskType": vm.disk_type}
    disk["diskSizeGb"] = str(vm.disk_size_gb or "")
    interfaces = [
        {
            "network": path(nic.network if nic.subnetwork else "default", "global/networks"),
            "subnetwork": path(nic.subnetwork, f"regions/{vm.region}/subnetworks"),
            "nicType": nic.nic_type,
        }
        for nic in vm.nics
    ]
    properties = {
        "machineType": vm.machine_type,
        "scheduling": {
            "provisioningModel": "FLEX_START",
            "instanceTerminationAction": "DELETE",
            "onHostMaintenance": "TERMINATE",
            "maxRunDuration": {"seconds": str(vm.max_run_duration or MAX_RUN_DURATION)},
        },
        "reservationAffinity": {"consumeReservationType": "NO_RESERVATION"},
        "disks": [{"boot": True, "autoDelete": True, "type": "PERSISTENT", "initializeParams": _filled(disk)}],
        "networkInterfaces": [_filled(interface) for interface in interfaces],
        "serviceAccounts": [
            {"email": vm.service_account, "scopes": ["https://www.googleapis.com/auth/cloud-platform"]}
        ],
        "metadata": {"items": [{"key": "startup-script", "value": _startup_script(vm, conf_server, munge_secret_url)}]},
        "labels": dict(vm.labels),
        "tags": _filled({"items": list(vm.network_tags)}),
    }
    return _filled(properties)


def _filled(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value}
