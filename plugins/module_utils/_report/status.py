# Copyright (c) The flexstart.gcp maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""From the roles' check-mode results and the info modules' answers to the rows of status and drift."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from .._core.durations import format_duration
from .._core.plan import Difference
from .._gke.pools.settings import Settings
from .table import UNKNOWN, Result, Row, failure_row, has_failed, joined, named, spelled

OK, WAITING, DRIFT, BROKEN = "ok", "waiting", "drift", "broken"


def status_rows(found: Mapping[str, Result], host: str) -> list[Row]:
    """`found` has a result for each part that was read on `host`."""
    return [
        *_pool_rows(found.get("gke_tpu", {}), found.get("clusters", {})),
        *_slurm_rows(found.get("slurm_flex", {}), host),
        *_request_rows(found.get("requests", {}), found.get("slurm_flex", {})),
        *_ray_rows(found.get("ray_tpu", {}), host),
        *_mount_rows(found.get("gcsfuse", {}), host),
    ]


def drift_problem(rows: Sequence[Row]) -> str | None:
    """What could not be read may have drifted, so it fails the check too."""
    words = {DRIFT: "Differs from the inventory", BROKEN: "Broken", UNKNOWN: "Could not be checked"}
    found = {text: [row for row in rows if row.in_inventory and row.state == state] for state, text in words.items()}
    problems = [f"{text}: {named(own)}." for text, own in found.items() if own]
    return " ".join([*problems, "The table above says why; site.yml applies the inventory."]) if problems else None


def _pool_rows(planned: Result, clusters: Result) -> Iterator[Row]:
    if has_failed(planned) and not planned.get("pools"):
        yield failure_row("pool", "inventory", planned)
    if has_failed(clusters) and "results" not in clusters:
        yield failure_row("pool", "inventory", clusters)
    existing = {}
    for answer in clusters.get("results", ()):
        if has_failed(answer):
            yield failure_row("pool", answer["_ops_cluster"]["cluster"], answer)
        existing.update({_pool_key(pool): pool for pool in answer.get("pools", ())})
    plans = {_pool_key(pool): pool for pool in planned.get("pools", ())}
    for key in {**plans, **existing}:
        plan, pool = plans.get(key), existing.get(key)
        if pool or (plan and plan["actions"]):
            yield _pool_row(plan, pool, compared=not has_failed(planned) or bool(plans))


def _pool_key(pool: Result) -> tuple[str, str, str]:
    return pool["location"], pool["cluster"], pool["name"]


def _pool_row(plan: Result | None, pool: Result | None, compared: bool) -> Row:
    shown = pool or plan or {}
    state, why = _pool_state(plan, pool)
    shape = " ".join(str(shown[key]) for key in ("tpu_type", "topology", "capacity") if shown.get(key))
    nodes = f"nodes: {pool['current_nodes']}" if pool else ""
    return Row(
        kind="pool" if shown["group"] in (None, shown["name"]) else "slice",
        name=shown["name"],
        where="/".join(filter(None, [shown["cluster"], shown["zone"]])),
        state=state,
        detail=joined(why, shape, nodes, "not in the inventory" if compared and not plan else ""),
        in_inventory=plan is not None,
    )


def _pool_state(plan: Result | None, pool: Result | None) -> tuple[str, str]:
    if pool and pool["status"] in ("ERROR", "RUNNING_WITH_ERROR"):
        return BROKEN, f"{pool['status']}: {' '.join(pool['conditions']) or 'GKE gives no reason'}"
    if plan and plan["actions"]:
        return DRIFT, _pool_drift(plan)
    if pool and (pool["status"] != "RUNNING" or pool["operations"]):
        running = (f"{operation['type']} is {operation['status']}" for operation in pool["operations"])
        return WAITING, joined(pool["status"], *running)
    if pool and (missing := pool["current_nodes"] - pool["running_nodes"]) > 0:
        return WAITING, joined(f"waits for {missing} node(s)", *pool["conditions"])
    return OK, ""


def _pool_drift(plan: Result) -> str:
    actions = plan["actions"]
    if "create" in actions:
        return "does not exist"
    if "delete" in actions:
        return "should not exist"
    before = plan["previous"] or {}
    changes = [
        Difference(option, before.get(option), plan[option])
        for option in (vars(Settings()) if before else ())
        if plan[option] is not None and (plan[option] or None) != (before.get(option) or None)
    ]
    return joined(
        *changes,
        "needs replacing" if "replace" in actions else "",
        "its workload policy does not exist" if "create_policy" in actions else "",
    )


def _slurm_rows(result: Result, host: str) -> Iterator[Row]:
    if has_failed(result):
        yield failure_row("slurm", host, result)
        return
    due = joined(
        result.get("actions") and f"to do: {spelled(result['actions'])}",
        *(f"{path} lacks the line '{line}'" for path, line in result.get("required_lines", {}).items()),
    )
    if due:
        yield Row("slurm", "-", host, DRIFT, due)
    if error := result.get("reconcile_error"):
        # A stock-out fails a step too, so this is no drift.
        yield Row("slurm", "flexstart", host, BROKEN, error, in_inventory=False)
    for partition in result.get("partitions", ()):
        if partition["state"] == "present":
            closed = partition.get("slurm_state") not in (None, "up")
            why = f"Slurm has it as {partition['slurm_state']}" if closed else "see the slurm row" if due else ""
            detail = joined(why, partition["machine_type"], partition["nodes"])
            yield Row("partition", partition["name"], host, DRIFT if due else WAITING if closed else OK, detail)
    for resource in result.get("resources", ()):
        if resource["actions"]:
            detail = "should not exist" if "delete" in resource["actions"] else "does not exist"
            yield resource_row(resource["path"], DRIFT, detail)


def resource_row(path: str, state: str, detail: str = "") -> Row:
    *_parents, place, collection, name = path.split("/")
    kinds = {"instanceTemplates": "template", "resourcePolicies": "policy", "instanceGroupManagers": "group"}
    return Row(kinds[collection], name, place, state, detail)


def _request_rows(answer: Result, controller: Result) -> Iterator[Row]:
    """A job's trouble is not drift, so these rows are never `in_inventory`."""
    if has_failed(answer):
        yield failure_row("request", "cloud", answer)
    for request in answer.get("requests", ()):
        states = {"SUCCEEDED": OK, "FAILED": BROKEN, "CANCELLED": OK}
        waited = request["waited_seconds"]
        detail = joined(
            request["state"],
            request["last_error"],
            request["nodes"],
            request["vms"] and f"VMs: {request['vms']}",
            waited is not None and f"waited {format_duration(waited)}",
            request["expires"] and f"expires {request['expires']}",
            "cluster_id" not in controller and f"cluster {request['cluster_id']}",
        )
        name = f"{request['partition']} job {request['job_id']}"
        yield Row("request", name, request["zone"], states.get(request["state"], WAITING), detail, in_inventory=False)


def _ray_rows(result: Result, host: str) -> Iterator[Row]:
    if has_failed(result):
        yield failure_row("ray", host, result)
    elif node := result.get("node"):
        if node["actions"]:
            state, why = DRIFT, f"to do: {spelled(node['actions'])}"
        else:
            state, why = (BROKEN, "Ray runs, but is not in its cluster") if result["pending"] else (OK, node["state"])
        yield Row("ray", "head" if node["is_head"] else "node", host, state, why)


def _mount_rows(result: Result, host: str) -> Iterator[Row]:
    if has_failed(result) and not result.get("mounts"):
        yield failure_row("mount", host, result)
    for mount in result.get("mounts", ()):
        state, why = _mount_state(mount)
        if state != OK or mount["state"] != "absent":
            yield Row("mount", mount["path"], host, state, joined(why, mount["bucket"] and f"gs://{mount['bucket']}"))


def _mount_state(mount: Result) -> tuple[str, str]:
    if mount.get("error") or (mount["mounted"] and not mount["healthy"]):
        return BROKEN, mount.get("error") or joined(*mount["differences"]) or "its daemon does not answer"
    if mount["remount_pending"]:
        users = ", ".join(dict.fromkeys(holder["command"] for holder in mount["holders"]))
        return DRIFT, joined("a remount is pending", *mount["differences"], users and f"in use by {users}")
    if mount["actions"]:
        return DRIFT, joined(f"to do: {spelled(mount['actions'])}", *mount["differences"])
    return OK, "" if mount["mounted"] else "not mounted, as wanted"
