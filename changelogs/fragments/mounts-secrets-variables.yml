---
minor_changes:
  - Calls to Google Cloud honour E(GOOGLE_CLOUD_QUOTA_PROJECT).
security_fixes:
  - A key or token is no longer echoed when it is put in the wrong option or variable of a module, role, filter or the
    inventory plugin.
bugfixes:
  - A reply that arrives very slowly no longer outlasts C(timeout).
  - A VM's own account works with google-auth 2.44 to 2.49 where the metadata server uses mutual TLS.
