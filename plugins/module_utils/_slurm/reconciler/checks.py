# Copyright (c) The flexstart.gcp maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""What can be wrong with the controller itself. Each step and `flexstart status` say it in the same words."""

from __future__ import annotations

from collections.abc import Sequence

from ..._compute.groups import Group, Owner
from ..._core.durations import format_duration
from ..._core.errors import FlexstartError
from ..._core.words import first_few
from ..._gcp.client import Client
from ..._host.files import read_text
from ..controller.site import read_site
from ..records import Config, read_hardware_id, read_partitions
from .model import Setup

_INCLUDE = "flexstart.conf"
# A reply's date is in whole seconds, and the reply may be slow.
_CLOCK_TOLERANCE = 60


def read_setup(config: Config) -> Setup:
    return Setup(Owner(config.cluster_id, config.installation_id), *read_partitions(config.partitions_dir))


def refuse_copied_disk(config: Config) -> None:
    if config.hardware_ids and read_hardware_id() not in config.hardware_ids:
        raise FlexstartError(
            "The slurm_flex role was not run on this machine: its disk is a copy of a controller's, or has moved. "
            "flexstart does nothing here, or it would delete that controller's VMs. If this machine replaces the "
            "controller, run the role on it."
        )


def find_lost_include(config: Config, setup: Setup) -> str | None:
    """The files are read, so that this is seen before slurmctld loads them and ends the jobs."""
    try:
        text = read_text(config.slurm_conf)
        if not setup.partitions or text is None or read_site(config.slurm_conf, text, _INCLUDE).includes_ours:
            return None
    except (FlexstartError, OSError) as error:
        return f"Cannot tell whether {config.slurm_conf} includes {_INCLUDE}: {error}"
    return (
        f"{config.slurm_conf} lacks the line 'Include {_INCLUDE}'. Without it, slurmctld drops the flex-start "
        "partitions and their jobs when it next loads the file. Add the line to whatever writes the file, or run "
        "the slurm_flex role again."
    )


def read_prolog(config: Config) -> str | None:
    """Its path, if slurm.conf can be read and names one."""
    try:
        return read_site(config.slurm_conf, read_text(config.slurm_conf) or "", _INCLUDE).settings.get("prolog")
    except (FlexstartError, OSError):
        return None


def measure_clock_lead(client: Client) -> int:
    """In whole minutes, so that messages stay the same from step to step."""
    return round(client.clock_lead / 60) * 60 if abs(client.clock_lead) > _CLOCK_TOLERANCE else 0


def find_clock_error(client: Client) -> str | None:
    if not (lead := measure_clock_lead(client)):
        return None
    return (
        f"The controller's clock is about {format_duration(abs(lead))} {'ahead of' if lead > 0 else 'behind'} "
        "Google's, so Slurm may refuse the nodes' credentials. Set the clock: see timedatectl."
    )


def describe_twins(owner: Owner, groups: Sequence[Group]) -> dict[str, str]:
    """By installation id, a message for each other controller that has groups under this cluster's id."""
    names_of: dict[str, list[str]] = {}
    for group in groups:
        if group.mark.cluster_id == owner.cluster_id and not owner.owns(group.mark):
            names_of.setdefault(str(group.mark.installation_id), []).append(group.name)
    return {
        installation: f"Another controller has this cluster's id. Its groups are left alone: {first_few(names, 3)}. "
        f"If it still runs, one of the two needs another slurm_flex_cluster_id. {tell_how_to_remove(installation)}"
        for installation, names in names_of.items()
    }


def tell_how_to_remove(lost_id: str) -> str:
    return f"If it is gone, nothing releases them: run teardown.yml with teardown_lost_controller={lost_id}."
