"""GKE's clusters and operations."""

from __future__ import annotations

import time
import uuid
from collections.abc import Callable
from dataclasses import dataclass, field

from ..errors import ApiError, Json, failed_precondition
from ..messages import Request
from ..service import Api, Service, control, serves
from ..world import PROJECT, PROJECT_NUMBER, World, merge, region_of, utc_time

METHOD = "container.projects.locations"
LINK = "https://container.googleapis.com/v1/"
DEFAULT_CLUSTER = "sandbox"
DEFAULT_VERSION = "1.35.5-gke.1000000"

_CANONICAL_CODES = {3: "INVALID_ARGUMENT", 7: "PERMISSION_DENIED", 8: "RESOURCE_EXHAUSTED", 9: "FAILED_PRECONDITION"}
_WHOLE_CLUSTER = ""


@dataclass(frozen=True)
class Failure:
    message: str
    code: int = 13
    condition: str | None = None

    @property
    def long_message(self) -> str:
        lead = "Google Compute Engine: Not all instances running in IGM. Current errors:"
        return f"{lead} [{self.condition}]: {self.message}" if self.condition else self.message

    def conditions(self) -> list[Json]:
        code = {"code": self.condition} if self.condition else {}
        return [{**code, "canonicalCode": _CANONICAL_CODES.get(self.code, "INTERNAL"), "message": self.message}]


@dataclass
class Cluster:
    resource: Json
    pools: dict[str, Json] = field(default_factory=dict)
    running: dict[str, str] = field(default_factory=dict)
    """The names of running operations, by pool."""
    is_given: bool = True
    """Part of the scene, and not made through the API. Its pools may name any service account."""

    @property
    def path(self) -> str:
        return f"{_location_path(self.resource['location'])}/clusters/{self.resource['name']}"

    def view(self) -> Json:
        return {**self.resource, **({"nodePools": list(self.pools.values())} if self.pools else {})}


def _location_path(location: str) -> str:
    return f"projects/{PROJECT}/{'locations' if location == region_of(location) else 'zones'}/{location}"


def location_of(request: Request) -> str:
    if request.args["projectsId"] not in (PROJECT, PROJECT_NUMBER):
        raise ApiError(403, f"Permission denied on resource project {request.args['projectsId']}.")
    return request.args["locationsId"]


class Gke(Service):
    apis = (Api("container", "v1", "/v1/projects/"),)

    def __init__(self, world: World) -> None:
        super().__init__(world)
        self.clusters: list[Cluster] = []

    def cluster(self, request: Request) -> Cluster:
        location, name = location_of(request), request.args["clustersId"]
        for cluster in self.clusters:
            if (cluster.resource["location"], cluster.resource["name"]) == (location, name):
                return cluster
        raise ApiError(404, f"Not found: {_location_path(location)}/clusters/{name}.")

    def named(self, name: str) -> Cluster:
        """By `NAME`, or by `LOCATION/NAME` where two share a name."""
        for cluster in self.clusters:
            if name in (cluster.resource["name"], "{location}/{name}".format(**cluster.resource)):
                return cluster
        raise ValueError(f"No cluster is named {name!r}.")

    def new_cluster(self, name: str, location: str, version: str) -> Cluster:
        zones = [f"{location}-{letter}" for letter in "abc"] if location == region_of(location) else [location]
        cluster = Cluster({"name": name, "location": location, "zone": location, "locations": zones})
        cluster.resource.update(
            status="RUNNING",
            id=uuid.uuid4().hex,
            selfLink=LINK + cluster.path,
            createTime=utc_time(),
            currentMasterVersion=version,
            initialClusterVersion=version,
            releaseChannel={"channel": "REGULAR"},
            network="default",
            subnetwork="default",
            networkConfig={
                "network": f"projects/{PROJECT}/global/networks/default",
                "subnetwork": f"projects/{PROJECT}/regions/{region_of(location)}/subnetworks/default",
            },
            autopilot={},
            defaultMaxPodsConstraint={"maxPodsPerNode": "110"},
            workloadIdentityConfig={"workloadPool": f"{PROJECT}.svc.id.goog"},
        )
        cluster.resource.update(etag=uuid.uuid4().hex, labelFingerprint="a9dc16a7")
        cluster.resource["maintenancePolicy"] = {"resourceVersion": "e3b0c442"}
        self.clusters.append(cluster)
        return cluster

    def check_free(self, cluster: Cluster, pool: str) -> None:
        if blocker := cluster.running.get(_WHOLE_CLUSTER) or cluster.running.get(pool):
            info = {"reason": "CLUSTER_ALREADY_HAS_OPERATION", "domain": "container.googleapis.com"}
            details = [{"@type": "type.googleapis.com/google.rpc.ErrorInfo", **info}]
            raise failed_precondition(f"Cluster is running incompatible operation {blocker}.", details)
        cap = self.world.settings.concurrent_operations
        if cap is not None and len(cluster.running) >= cap:
            raise ApiError(429, f"Cluster {cluster.resource['name']} hits the concurrent operations quota of {cap}.")

    def operate(
        self,
        cluster: Cluster,
        pool: str,
        kind: str,
        seconds: float,
        finish: Callable[[], None],
        failure: Failure | None = None,
    ) -> Json:
        """Starts an operation, which runs `finish` at its end whether or not it fails."""
        name, location = f"operation-{int(time.time() * 1000)}-{uuid.uuid4()}", cluster.resource["location"]
        path = f"{_location_path(location)}/operations/{name}"
        target = f"{cluster.path}/nodePools/{pool}" if pool else cluster.path
        operation: Json = {
            "name": name,
            "operationType": kind,
            "status": "RUNNING",
            "zone": location,
            "startTime": utc_time(),
            "selfLink": LINK + path.replace(PROJECT, PROJECT_NUMBER, 1),
            "targetLink": LINK + target.replace(PROJECT, PROJECT_NUMBER, 1),
        }
        self.world.store["gkeOperations"][path] = operation
        cluster.running[pool] = name

        def end() -> None:
            operation.update(status="DONE", endTime=utc_time())
            if kind == "UPGRADE_NODES":
                operation["progress"] = {"metrics": [{"name": "NODES_DONE", "intValue": "0"}]}
            if failure:
                operation.update(statusMessage=failure.long_message, detail=failure.long_message)
                operation.update(error={"code": failure.code, "message": failure.message})
                operation.update(clusterConditions=failure.conditions())
            if cluster.running.get(pool) == name:
                del cluster.running[pool]
            finish()

        self.world.later(seconds, end)
        return operation

    @serves(f"{METHOD}.clusters.get")
    def get_cluster(self, request: Request) -> Json:
        return self.cluster(request).view()

    @serves(f"{METHOD}.clusters.list")
    def list_clusters(self, request: Request) -> Json:
        location = location_of(request)
        found = [cluster.view() for cluster in self.clusters if location in ("-", cluster.resource["location"])]
        return {"clusters": found} if found else {}

    @serves(f"{METHOD}.operations.get")
    def get_operation(self, request: Request) -> Json:
        path = f"{_location_path(location_of(request))}/operations/{request.args['operationsId']}"
        if operation := self.world.store["gkeOperations"].get(path):
            return operation
        raise ApiError(404, f"Not found: {path}.")

    @serves(f"{METHOD}.operations.list")
    def list_operations(self, request: Request) -> Json:
        location = location_of(request)
        found = [item for item in self.world.store["gkeOperations"].values() if location in ("-", item["zone"])]
        return {"operations": found} if found else {}

    @control
    def set_cluster_version(self, version: str, cluster: str = DEFAULT_CLUSTER) -> None:
        self.named(cluster).resource["currentMasterVersion"] = version

    @control
    def edit_cluster(self, fields: Json, cluster: str = DEFAULT_CLUSTER) -> None:
        merge(self.named(cluster).resource, fields)

    @control
    def busy_cluster(self, seconds: float, cluster: str = DEFAULT_CLUSTER) -> Json:
        """An upgrade of the control plane, which blocks every change to a pool."""
        found = self.named(cluster)
        found.resource["status"] = "RECONCILING"
        return self.operate(
            found, _WHOLE_CLUSTER, "UPGRADE_MASTER", seconds, lambda: found.resource.update(status="RUNNING")
        )
