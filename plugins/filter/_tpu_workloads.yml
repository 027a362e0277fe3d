---
DOCUMENTATION:
  name: _tpu_workloads
  short_description: Private to the gke_tpu role
  version_added: 0.1.0
  author: The flexstart.gcp maintainers (!UNKNOWN)
  description: Applies P(flexstart.gcp.tpu_workload#filter) to each group of slices. It may change or go in any release.
  options:
    _input: {description: Returned pools., type: raw, required: true}
EXAMPLES: "# None: only the collection's roles use this filter."
RETURN:
  _value: {description: Kubernetes objects by file name., type: raw}
