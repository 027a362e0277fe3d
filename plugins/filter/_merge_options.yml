---
DOCUMENTATION:
  name: _merge_options
  short_description: Private to the collection's roles
  version_added: 0.2.0
  author: The flexstart.gcp maintainers (!UNKNOWN)
  description: Merges variables that hold options. A later one wins, unless blank. It may change or go in any release.
  options:
    _input: {description: The variables by name., type: raw, required: true}
EXAMPLES: "# None: only the collection's roles use this filter."
RETURN:
  _value: {description: The C(cloud) options and the role's C(own)., type: raw}
