# Copyright (c) The flexstart.gcp maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Prints the table itself: every callback would quote and fold it as the message of a debug task."""

from __future__ import annotations

from typing import Any

from ansible.plugins.action import ActionBase
from ansible.utils.display import Display

from ..module_utils._report.report import make_report
from ..module_utils._report.table import UNKNOWN, Row
from ..module_utils._report.teardown import Answers


class ActionModule(ActionBase):
    _requires_connection = False

    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        args = self._task.args
        answers = Answers(**args["answers"]) if args.get("answers") else None
        lost = [Row("host", "-", host, UNKNOWN, "It dropped out of the play: see above.") for host in args["lost"]]
        report = make_report(
            [*lost, *(Row(**row) for row in args["rows"])], args["step"], answers, self._task.check_mode
        )
        lines = report.lines()
        if not args["with_pools"]:
            lines.append("TPU pools are left out, because the limit does not include localhost.")
        Display().display("\n".join(lines))
        return {"changed": False, "problem": report.problem or "", "proceed": report.proceed, "stats": report.stats()}
