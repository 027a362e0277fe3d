---
galaxy_info:
  author: The flexstart.gcp maintainers
  description: GKE Standard clusters for flex-start TPUs
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
dependencies: []
