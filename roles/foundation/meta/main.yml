---
galaxy_info:
  author: The flexstart.gcp maintainers
  description: The APIs, networks, service accounts and buckets that clusters stand on
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
dependencies: []
