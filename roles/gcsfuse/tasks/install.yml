---
- name: Find the distribution
  ansible.builtin.setup:
    gather_subset: ["!all", "!min", distribution, pkg_mgr]
  when: ansible_facts.pkg_mgr is undefined or ansible_facts.distribution_release is undefined

- name: Check that gcsfuse can be installed as asked
  ansible.builtin.assert:
    quiet: true
    that:
      - ansible_facts.pkg_mgr in ['apt', 'dnf', 'dnf5']
      - gcsfuse_version | default('latest', true) | string is match('(latest|[0-9]+[.][0-9]+[.][0-9]+[-+~.a-z0-9]*)$')
    fail_msg: >-
      Cannot install this gcsfuse_version with {{ ansible_facts.pkg_mgr }}. The version must be empty,
      latest or a full release such as "3.4.0", and the host must use apt or dnf.
      Elsewhere, install gcsfuse yourself and set gcsfuse_install to false.

# ansible_check_mode knows --check, but not the check_mode keyword. Both skip a command.
- name: Find out whether this is a real run
  ansible.builtin.command: "true"
  register: _gcsfuse_probe
  changed_when: false

- name: Install from the repository
  ansible.builtin.include_tasks:
    file: "install_{{ 'apt' if ansible_facts.pkg_mgr == 'apt' else 'dnf' }}.yml"
    apply:
      no_log: "{{ [gcsfuse_apt_url, gcsfuse_apt_key_url, gcsfuse_dnf_url, gcsfuse_dnf_key_urls] | flexstart.gcp._holds_secret }}"
  vars:
    _gcsfuse_pinned: "{{ gcsfuse_version is truthy and gcsfuse_version != 'latest' }}"
    _gcsfuse_package_state: "{{ 'latest' if gcsfuse_version == 'latest' else 'present' }}"
