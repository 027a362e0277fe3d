"""Runs in the sandbox's network until its input closes. Kills the step that made each API write, before the reply."""

import subprocess
import sys

from gcp_emulator import Remote

url, *ssh_to_controller = sys.argv[1:]
KILL_THE_LOCKS_HOLDER = "kill -9 $(lslocks -n -o PID,PATH | awk '$2 == \"/var/lib/flexstart/lock\" {print $1}')"


def kill(call):
    if subprocess.run([*ssh_to_controller, KILL_THE_LOCKS_HOLDER], stdin=subprocess.DEVNULL).returncode == 0:
        print(call.name, flush=True)


cloud = Remote(url)
cloud.after_write(kill)
print("ready", flush=True)
sys.stdin.read()
cloud.after_write(None)
