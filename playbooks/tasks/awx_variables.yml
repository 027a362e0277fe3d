---
- name: Look for misspelt variables
  flexstart.gcp._check_variables: {scope: host}
