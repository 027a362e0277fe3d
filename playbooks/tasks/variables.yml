---
- name: Check the variables' names and places
  flexstart.gcp._check_variables: {scope: report}
  run_once: true  # noqa: run-once[task]
  register: _report_variables
  tags: [always]
