# Copyright (c) The flexstart.gcp maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""What doctor finds, how a failed read becomes a finding, and the verdict on them all."""

from __future__ import annotations

import shlex
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from .._core.converge import UNKNOWN
from .._core.errors import FlexstartError, InputError
from .._core.words import first_few, format_table, to_one_line
from .._gcp.credentials import SIGN_IN
from .._gcp.errors import ApiError

FORMAT = 1
WARNING, PROBLEM = "warning", "problem"
CALLER, INVENTORY = "caller", "inventory"
QUOTA_PROJECT_USER = "roles/serviceusage.serviceUsageConsumer"
SEE_CREDENTIALS = "see docs/credentials.md"
SEE_UNKNOWN = "see docs/doctor.md#what-could-not-be-checked"


@dataclass(frozen=True)
class Finding:
    check: str
    name: str
    state: str
    detail: str
    fix: str = ""  # A command, or "see" and a page. Empty if there is nothing to do.
    project: str = ""


@dataclass(frozen=True)
class Caller:
    """Who asks about which project."""

    project: str
    email: str | None = None

    @property
    def member(self) -> str:
        """As an IAM policy names the caller. If we cannot tell, a word for the reader to replace."""
        if not self.email:
            return "MEMBER"
        return f"{'serviceAccount' if self.email.endswith('.gserviceaccount.com') else 'user'}:{self.email}"

    def tell_how_to_grant(self, role: str) -> str:
        return gcloud("projects add-iam-policy-binding", self.project, member=self.member, role=role)


def gcloud(command: str, *arguments: str, **flags: str) -> str:
    words = [*arguments, *(f"--{name.replace('_', '-')}={value}" for name, value in flags.items())]
    return f"gcloud {command} {shlex.join(words)}"


@dataclass(frozen=True)
class Check:
    """Reads that stand or fall together. `role` is one that may make them."""

    kind: str
    name: str
    role: str | None
    run: Callable[[], Iterable[Finding]]


def run_check(check: Check, caller: Caller) -> list[Finding]:
    """What it found before a failed read is kept."""
    findings: list[Finding] = []
    try:
        for finding in check.run():
            findings.append(finding)
    except FlexstartError as error:
        findings.append(_explain_failure(check, caller, error))
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        unreadable = FlexstartError(f"a reply was not in the form that we expect: {error!r}")
        findings.append(_explain_failure(check, caller, unreadable))
    return findings


def describe_sign_in_failure(message: str) -> Finding:
    return Finding(CALLER, "-", PROBLEM, f"{message} Nothing else could be checked.", SEE_CREDENTIALS)


def _explain_failure(check: Check, caller: Caller, error: FlexstartError) -> Finding:
    is_refused = isinstance(error, ApiError) and error.status == 401
    if is_refused or error.msg.startswith(f"Could not {SIGN_IN}"):
        return describe_sign_in_failure(error.msg)
    if isinstance(error, InputError):
        return Finding(check.kind, check.name, PROBLEM, error.msg, "see docs/troubleshooting.md")
    reason, fix = error.msg, SEE_UNKNOWN
    if isinstance(error, ApiError) and error.status == 403:
        reason, fix = _explain_denial(check, caller, error)
    return Finding(check.kind, check.name, UNKNOWN, f"not checked: {reason}", fix)


def _explain_denial(check: Check, caller: Caller, error: ApiError) -> tuple[str, str]:
    if "requires a quota project" in error.detail:
        fix = gcloud("auth application-default set-quota-project", caller.project)
        return "your credentials name no quota project", fix
    # The project that pays for a call may be the credentials' own.
    payer = error.metadata.get("consumer", caller.project).removeprefix("projects/")
    if "SERVICE_DISABLED" in error.reasons and (service := error.metadata.get("service")):
        return f"{service} is off", gcloud("services enable", service, project=payer)
    if "BILLING_DISABLED" in error.reasons:
        return "billing is off", tell_how_to_link_billing(payer)
    if "USER_PROJECT_DENIED" in error.reasons:
        fix = replace(caller, project=payer).tell_how_to_grant(QUOTA_PROJECT_USER)
        return f"you may not use the quota project {payer}", fix
    return error.detail, caller.tell_how_to_grant(check.role) if check.role else SEE_UNKNOWN


def tell_how_to_link_billing(project: str) -> str:
    return gcloud("billing projects link", project, billing_account="ACCOUNT_ID")


@dataclass(frozen=True)
class Report:
    findings: Sequence[Finding]

    def _name_those(self, state: str) -> str:
        return first_few(dict.fromkeys(each.check for each in self.findings if each.state == state), 10)

    @property
    def problem(self) -> str:
        checks = self._name_those(PROBLEM)
        return checks and f"Problems with: {checks}. The table above gives a fix for each."

    def format_lines(self) -> list[str]:
        """Findings that differ only in name share a row. A fix has its own line, under the rows that it is for."""
        names: dict[Finding, list[str]] = {}
        for finding in self.findings:
            names.setdefault(replace(finding, name=""), []).append(finding.name)
        cells = [(each.check, first_few(dict.fromkeys(own), 2), each.state, each.detail) for each, own in names.items()]
        heading, *rows = format_table([("CHECK", "NAME", "STATE", "DETAIL"), *cells])
        next_fixes = [*(each.fix for each in list(names)[1:]), ""]
        lines = [heading]
        for row, finding, next_fix in zip(rows, names, next_fixes):
            lines.append(row)
            if finding.fix not in ("", next_fix):
                lines.append(f"    fix: {to_one_line(finding.fix)}")
        return [*lines, *filter(None, [self._conclude()])]

    def _conclude(self) -> str:
        notes = {"Not checked": self._name_those(UNKNOWN), "Warnings": self._name_those(WARNING)}
        sentences = [f"{heading}: {checks}." for heading, checks in notes.items() if checks]
        if self.problem:
            return " ".join(sentences)
        scope = " in what could be checked" if self._name_those(UNKNOWN) else ""
        return " ".join([f"No problem was found{scope}.", *sentences])

    def describe(self) -> dict[str, Any]:
        return {
            "format": FORMAT,
            "ok": not self.problem,
            "complete": not self._name_those(UNKNOWN),
            "findings": [asdict(each) for each in self.findings],
        }
