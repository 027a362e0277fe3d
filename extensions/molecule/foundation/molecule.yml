---
# Needs no hosts and no root: tests/integration/foundation/test_foundation_role.py runs it on the loopback emulator.
scenario:
  test_sequence: [converge, idempotence, verify]
