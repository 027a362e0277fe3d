# Copyright (c) The flexstart.gcp maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Check mode, diff and idempotence, as the modules declare them, and what private modules share."""

from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = r"""
options: {}
author: The flexstart.gcp maintainers (!UNKNOWN)
attributes:
  check_mode:
    description: Predicts the real run without a write.
    support: full
  diff_mode:
    description: Shows what changes, or would change in check mode.
    support: full
  idempotent:
    description: A second run with the same arguments changes nothing.
    support: full
"""

    INFO = r"""
options: {}
author: The flexstart.gcp maintainers (!UNKNOWN)
attributes:
  check_mode:
    description: Only reads, so check mode gives the same result.
    support: full
  diff_mode:
    description: Changes nothing, so there is no diff.
    support: N/A
    details: Read-only.
  idempotent:
    description: Never changes anything.
    support: full
"""

    PRIVATE = r"""
options: {}
notes:
  - B(Do not call this module.) It serves the collection's own roles and playbooks, and may go in any release.
"""
