---
# With `-e @tests/sandbox/overrides.yml`, an example inventory runs unedited in the sandbox.
gcp_project: sandbox-project
