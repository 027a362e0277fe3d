"""Creates, re-checks and deletes a workload policy, a TPU pool without nodes and an empty bucket, and compares Google's
replies with what the collection assumes. Exit status: 0 all as assumed, 1 a reply differs or a step failed, 2 bad
arguments."""

from __future__ import annotations

import argparse
import contextlib
import os
import secrets
import signal
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import assumptions
from foundation import SKIPPED_STATUSES, Foundation
from replies import actions_of, refusal_of

from ansible_collections.flexstart.gcp.plugins.module_utils._compute import policies
from ansible_collections.flexstart.gcp.plugins.module_utils._core.converge import converge
from ansible_collections.flexstart.gcp.plugins.module_utils._core.errors import FlexstartError, InputError
from ansible_collections.flexstart.gcp.plugins.module_utils._core.names import is_zone, region_of
from ansible_collections.flexstart.gcp.plugins.module_utils._gcp.client import Client, Json
from ansible_collections.flexstart.gcp.plugins.module_utils._gcp.discovery import HttpRequest
from ansible_collections.flexstart.gcp.plugins.module_utils._gcp.errors import ApiError
from ansible_collections.flexstart.gcp.plugins.module_utils._gcp.resources import Resources
from ansible_collections.flexstart.gcp.plugins.module_utils._gcp.settings import resolve_settings
from ansible_collections.flexstart.gcp.plugins.module_utils._gke.pools.ensure import Pools
from ansible_collections.flexstart.gcp.plugins.module_utils._gke.pools.status import describe_pools
from ansible_collections.flexstart.gcp.plugins.module_utils._gke.pools.survey import instance_groups
from ansible_collections.flexstart.gcp.plugins.module_utils._gke.pools.wanted import parse_pool
from ansible_collections.flexstart.gcp.plugins.module_utils._tpu.shapes import matching_shapes

POOLS = "projects.locations.clusters.nodePools"


def say(*parts: str, sep: str = " ") -> None:
    """The terminal may be gone, or Ctrl-C may have ended a `tee`. The clean-up must go on all the same."""
    with contextlib.suppress(OSError):
        print(*parts, sep=sep, flush=True)


class RecordingClient(Client):
    """Keeps the last finished operation, which the modules do not return."""

    operation: Json | None = None

    def send(self, request: HttpRequest, body: Json | None, *how: Any) -> Json:
        reply = super().send(request, body, *how)
        if "operationType" in reply:
            self.operation = reply
        return reply


class Smoke:
    def __init__(self, args: argparse.Namespace) -> None:
        """Checks everything that can be checked without a write."""
        self.args = args
        self.name = f"flexstart-smoke-{secrets.token_hex(3)}"
        self.shape = matching_shapes(args.tpu_type, None, None)[0]
        self.connect()
        cluster, location = find_cluster(self.client, args.cluster, args.location)
        if not args.zone and not is_zone(location):
            raise InputError(f"The cluster {cluster} is regional. Set ZONE to a zone that has {args.tpu_type}.")
        self.region = region_of(location)
        # Only a 7x slice takes a policy, and only such a policy holds a topology.
        self.topology = self.shape.topology if self.shape.needs_workload_policy else None
        self.pool_options = {
            "name": self.name,
            "cluster": cluster,
            "location": location,
            "zone": args.zone or location,
            "tpu_type": args.tpu_type,
            "capacity": "flex_start",
            "max_run_duration": "10m",
            "workload_policy": self.name if self.topology else None,
            "labels": {"flexstart-smoke": "true"},
            # So that no waiting pod makes the autoscaler buy nodes.
            "taints": [{"key": "flexstart-smoke", "value": "true", "effect": "NoSchedule"}],
            "disrupt": "never",
        }
        self.request = parse_pool({**self.pool_options, "state": "present"})
        self.problems: list[str] = []
        self.skipped: list[str] = []
        self.foundation = Foundation(self.client, self.name, self.region, self.compare)

    def connect(self) -> None:
        options = {"project": self.args.project, "timeout": self.args.timeout}
        self.client = RecordingClient(resolve_settings(options, os.environ))

    def policy(self, state: str, check_mode: bool = False) -> list[str]:
        options = {"name": self.name, "region": self.region, "accelerator_topology": self.topology}
        wanted = policies.parse_policy({**options, "state": state, "disrupt": "never"})
        return actions_of(converge(Resources(self.client), [wanted], check_mode))

    def pool(self, state: str, check_mode: bool = False) -> list[str]:
        request = parse_pool({**self.pool_options, "state": state})
        return actions_of(converge(Pools(self.client), [request], check_mode))

    def read_policy(self) -> Json:
        return self.client.api("compute").call("resourcePolicies.get", region=self.region, resourcePolicy=self.name)

    def read_pool(self) -> Json:
        path = f"{self.request.cluster.path(self.client.project)}/nodePools/{self.name}"
        return self.client.api("container").call(f"{POOLS}.get", name=path)

    def compare(self, what: str, reply: Any, assumed: dict[str, Any]) -> None:
        found = assumptions.differences(reply, assumed)
        say(f"{'DIFFERS' if found else 'ok':8}{what}", *(f"{'':10}{line}" for line in found), sep="\n")
        self.problems += [f"{what}: {line}" for line in found]

    def attempt(self, what: str, step: Callable[[], object]) -> bool:
        """A reply in a form that our code cannot read is a finding too, hence every exception."""
        try:
            step()
        except Exception as error:
            reason = error.msg if isinstance(error, FlexstartError) else f"a reply could not be read: {error!r}"
            say(f"{'FAILED':8}{what}: {reason}")
            self.problems.append(f"{what}: {reason}")
            return False
        return True

    def skip_if_denied(self, what: str, check: Callable[[], None]) -> None:
        try:
            check()
        except ApiError as error:
            if error.status not in SKIPPED_STATUSES:
                raise
            say(f"{'skipped':8}{what}: {error.msg}")
            self.skipped.append(what)
            if "accessNotConfigured" in error.reasons or "SERVICE_DISABLED" in error.reasons:
                refusal = {"reasons": list(error.reasons), **error.metadata}
                self.compare("the refusal of an API that is off", refusal, assumptions.API_OFF)

    def check_policy(self) -> None:
        compute = self.client.api("compute")
        self.compare("reading a missing policy", refusal_of(self.read_policy), assumptions.NOT_FOUND)
        self.compare("creating the policy", {"actions": self.policy("present")}, {"actions": ["create"]})
        self.compare("Compute Engine's operation", self.client.operation, assumptions.compute_operation(self.name))
        self.compare("the policy", self.read_policy(), assumptions.policy(self.name, self.region, self.topology))
        self.compare("a second run on the policy", {"actions": self.policy("present", True)}, {"actions": []})
        body = {key: self.read_policy()[key] for key in ("name", "workloadPolicy")}
        again = refusal_of(lambda: compute.call("resourcePolicies.insert", body, region=self.region))
        self.compare("creating the policy twice", again, assumptions.ALREADY_EXISTS)

    def check_pool(self) -> None:
        cluster = self.request.cluster
        self.compare("reading a missing pool", refusal_of(self.read_pool), assumptions.NOT_FOUND)
        say(f"{'':8}creating the pool, which can take minutes ...")
        self.compare("creating the pool", {"actions": self.pool("present")}, {"actions": ["create"]})
        self.compare("GKE's operation", self.client.operation, assumptions.gke_operation(cluster, self.name))
        pool = self.read_pool()
        self.compare("the pool", pool, assumptions.pool(self.pool_options, self.shape))
        compute = self.client.api("compute")
        for zone, name in instance_groups(pool):
            group = compute.call("instanceGroupManagers.get", zone=zone, instanceGroupManager=name)
            self.compare("the pool's instance group", group, assumptions.EMPTY_GROUP)
        self.compare("a second run on the pool", {"actions": self.pool("present", True)}, {"actions": []})
        listed = {"pools": describe_pools(self.client, cluster, self.name)}
        self.compare("the pool as the info module lists it", listed, assumptions.listed_pool(self.shape))

    def clean_up(self) -> bool:
        def remove(kind: str, ensure: Callable[[str], object], read: Callable[[], Json]) -> None:
            self.connect()  # A fresh deadline: the last one may be why we are here.
            ensure("absent")
            self.compare(f"deleting the {kind}", refusal_of(read), assumptions.NOT_FOUND)

        pool_gone = self.attempt("deleting the pool", lambda: remove("pool", self.pool, self.read_pool))
        return (
            self.attempt("deleting the policy", lambda: remove("policy", self.policy, self.read_policy)) and pool_gone
        )

    def remove_bucket(self) -> None:
        def remove() -> None:
            self.connect()
            self.foundation.remove_bucket(self.client)

        if self.foundation.may_have_bucket and not self.attempt("deleting the bucket", remove):
            say(f"\nA bucket may be left. To remove it:\n  gcloud storage buckets delete gs://{self.name}")

    def run(self) -> int:
        cluster = self.request.cluster
        say(f"Using the name {self.name} in the {cluster}, project {self.client.project}.")
        try:
            if self.attempt("checking the policy", self.check_policy):
                self.attempt("checking the pool", self.check_pool)
            for what, check in self.foundation.list_checks().items():
                self.attempt(f"checking {what}", partial(self.skip_if_denied, what, check))
        except KeyboardInterrupt:
            self.problems.append("The run was interrupted.")
        finally:
            for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
                signal.signal(number, signal.SIG_IGN)
            if not self.clean_up():
                say(
                    "\nSomething may be left. To remove it:\n"
                    f"  gcloud container node-pools delete {self.name} --cluster {cluster.name} "
                    f"--location {cluster.location} --project {self.client.project}\n"
                    f"  gcloud compute resource-policies delete {self.name} --region {self.region} "
                    f"--project {self.client.project}"
                )
            self.remove_bucket()
        if self.skipped:
            say(f"\nSkipped, and so not confirmed: {', '.join(self.skipped)}.")
        say("\nNot as assumed:" if self.problems else "\nEvery reply is as assumed.", *self.problems, sep="\n  ")
        return 1 if self.problems else 0


def find_cluster(client: Client, name: str, location: str) -> tuple[str, str]:
    parent = f"projects/{client.project}/locations/-"
    listed = client.api("container").call("projects.locations.clusters.list", parent=parent).get("clusters", ())
    clusters = [(cluster["name"], cluster["location"]) for cluster in listed]
    matching = [cluster for cluster in clusters if name in ("", cluster[0]) and location in ("", cluster[1])]
    if len(matching) != 1:
        known = ", ".join(f"{cluster} in {place}" for cluster, place in clusters) or "none"
        raise InputError(f"Set CLUSTER and LOCATION to one GKE cluster. The project {client.project} has: {known}.")
    return matching[0]


def main() -> int:
    parser = argparse.ArgumentParser(prog="make smoke", description=__doc__)
    for option in ("project", "cluster", "location", "zone", "tpu-type", "timeout"):
        parser.add_argument(f"--{option}", type=str.strip, default="")
    args = parser.parse_args()
    args.tpu_type, args.timeout = args.tpu_type or "tpu7x-2x2x2", args.timeout or "30m"
    try:
        if not args.project:
            raise InputError("PROJECT must be set: make smoke PROJECT=... [CLUSTER=... LOCATION=... ZONE=...]")
        smoke = Smoke(args)
    except FlexstartError as error:
        print(f"{error.msg} Nothing was created.", file=sys.stderr)
        return 2
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    return smoke.run()


if __name__ == "__main__":
    sys.exit(main())
