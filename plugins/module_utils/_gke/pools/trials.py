# Copyright (c) The flexstart.gcp maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The trial pool, which stands beside a pool during its replacement.

It has the new pool's whole body, but no nodes, and a taint that keeps the autoscaler away. It shows that GKE takes
that body before anything is deleted. And if the run dies, it tells the next one what the pool had.
"""

from __future__ import annotations

from ..._core.names import content_hash
from ..._gcp.api_fields import Path, merge_fields, nest_field, read_field
from ..._gcp.client import Json
from .settings import TRIAL_LABEL

# TRIAL_LABEL holds FORMAT-SIZE-DIGEST: the number of nodes that the trial leaves out, and a digest of the body.
_FORMAT = "1"
_POOL_LABEL = f"{TRIAL_LABEL}-of"
_TAINT = {"key": "flexstart.gcp/trial", "value": "true", "effect": "NO_SCHEDULE"}
_NAME_STEM = 25  # Leaves room in GKE's 40 characters.


def name_trial(pool_name: str) -> str:
    return f"{pool_name[:_NAME_STEM].rstrip('-')}-trial-{content_hash(pool_name)}"


def find_tried_pool(pool: Json) -> str | None:
    """The name of the pool that this one is the trial of. A copy that someone made under another name is none."""
    name: str | None = read_field(pool, ("config", "resourceLabels", _POOL_LABEL))
    return name if name and pool["name"] == name_trial(name) else None


def read_stamp(trial: Json) -> str:
    """Equal for two trials of the same body."""
    return str(read_field(trial, ("config", "resourceLabels", TRIAL_LABEL)))


def make_trial(pool: Json) -> Json:
    size_path = _find_size(pool)
    stamp = f"{_FORMAT}-{read_field(pool, size_path) or 0}-{content_hash(pool)}"
    marks = {
        "resourceLabels": {TRIAL_LABEL: stamp, _POOL_LABEL: pool["name"]},
        "taints": [*pool["config"].get("taints", ()), _TAINT],
    }
    trial = merge_fields(pool, {"name": name_trial(pool["name"]), "initialNodeCount": 0, "config": marks})
    return merge_fields(trial, nest_field(size_path, 0))


def recall_pool(trial: Json) -> Json:
    """The pool that a trial stands for. It has no status, as it does not exist."""
    size = int(read_stamp(trial).split("-")[1])
    marks = {
        "resourceLabels": {TRIAL_LABEL: None, _POOL_LABEL: None},
        "taints": [taint for taint in trial["config"].get("taints", ()) if taint["key"] != _TAINT["key"]],
    }
    fields = {"name": find_tried_pool(trial), "status": None, "instanceGroupUrls": None, "config": marks}
    return merge_fields(merge_fields(trial, fields), nest_field(_find_size(trial), size))


def _find_size(pool: Json) -> Path:
    """The field that would give the pool nodes."""
    scaling = pool.get("autoscaling", {})
    if not scaling.get("enabled"):
        return ("initialNodeCount",)
    return "autoscaling", "totalMinNodeCount" if "totalMaxNodeCount" in scaling else "minNodeCount"
