---
- name: Remove the mounts
  check_mode: "{{ _flexstart_teardown.check_mode }}"
  tags: [gcsfuse]
  block:
    - name: Unmount, and remove the lines from fstab
      flexstart.gcp.gcsfuse_mount:
        mounts: "{{ gcsfuse_mounts | default([], true) | map('combine', {'state': 'absent', 'disrupt': _flexstart_teardown.disrupt}) | list }}"
        path: "{{ gcsfuse_mount_defaults.path | default(omit, true) }}"
        fstab: "{{ gcsfuse_mount_defaults.fstab | default(omit, true) }}"
        backup: "{{ gcsfuse_mount_defaults.backup | default(omit, true) }}"
        timeout: "{{ gcsfuse_mount_defaults.timeout | default(omit, true) }}"
      become: true
      register: _gcsfuse_removed

    - name: Keep the result
      ansible.builtin.set_fact:
        _gcsfuse_results: ["{{ _gcsfuse_removed }}"]
