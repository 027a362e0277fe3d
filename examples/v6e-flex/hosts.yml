---
# All of this is managed from the control node.
all:
  hosts:
    localhost:
      ansible_connection: local
