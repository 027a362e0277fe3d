---
# Contacts no host, so a playbook can run it before its first write.
- name: Check the bucket mounts
  ansible.builtin.set_fact:
    _gcsfuse_validated: "{{ gcsfuse_mounts | flexstart.gcp._gcsfuse_validate(gcsfuse_mount_defaults) | length }}"
  tags: [gcsfuse]
