# Copyright (c) The flexstart.gcp maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Prints the table itself: every callback would quote and fold it as the message of a debug task."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ansible.plugins.action import ActionBase
from ansible.utils.display import Display

from ..module_utils._core.converge import UNKNOWN
from ..module_utils._core.errors import FlexstartError
from ..module_utils._report.rows import INVENTORY, Row, make_rows
from ..module_utils._report.verdict import make_report, parse_answers


class ActionModule(ActionBase):
    _requires_connection = False

    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        args = self._task.args
        try:
            answers = parse_answers(args.get("confirm"), args.get("disrupt"), args.get("foundation"))
        except FlexstartError as error:
            return {"failed": True, "changed": False, "msg": error.msg}
        if args["step"] == "answers":
            return {"changed": False, "disrupt": answers.disrupt, "foundation": answers.foundation}
        report = make_report(_collect_rows(task_vars or {}, args["step"]), args["step"], answers, self._task.check_mode)
        lines = report.lines()
        if not args["with_pools"]:
            lines.append(
                "TPU pools, clusters and the foundation are left out, because the limit does not include localhost."
            )
        Display().display("\n".join(lines))
        return {"changed": False, "problem": report.problem or "", "proceed": report.proceed, "stats": report.stats()}


def _collect_rows(task_vars: Mapping[str, Any], step: str) -> list[Row]:
    hosts = task_vars["ansible_play_hosts"]
    lost = sorted(set(task_vars["ansible_play_hosts_all"]) - set(hosts))
    rows = [Row("host", "-", host, UNKNOWN, "It dropped out of the play: see above.") for host in lost]
    for each in task_vars["_report_variables"]["misplaced"]:
        rows.append(Row(INVENTORY, each["list_name"], each["where"], UNKNOWN, each["message"]))
    for host in hosts:
        for kind, results in task_vars["hostvars"][host]["_report_results"].items():
            for result in results:
                rows += make_rows(result, result.get("_kind", kind), result.get("_where", host), step)
    return rows
