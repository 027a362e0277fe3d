---
DOCUMENTATION:
  name: _gcsfuse_validate
  short_description: Private to the gcsfuse role
  version_added: 0.1.0
  author: The flexstart.gcp maintainers (!UNKNOWN)
  description: Checks mounts on the control node, before the first write to any host. It may change or go in any release.
  options:
    _input: {description: The mounts., type: raw, required: true}
EXAMPLES: "# None: only the collection's roles use this filter."
RETURN:
  _value: {description: The mounts with their defaults., type: raw}
