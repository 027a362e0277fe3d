---
minor_changes:
  - doctor - a new playbook that writes nothing and says whether an inventory will work in its project. It checks the
    credentials, billing, APIs, permissions, flex-start quota and zones, and gives a fix for each finding.
  - C(make smoke) also checks roles, quota metrics, RDMA profiles, GKE's versions and an empty bucket. A further check that
    is denied, or whose API is off, is skipped.
