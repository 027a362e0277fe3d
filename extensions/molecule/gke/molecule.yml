---
# Needs no hosts and no root: `pytest tests/integration/gke/test_molecule.py` runs it on the loopback emulator.
scenario:
  test_sequence: [prepare, converge, idempotence, verify]
