---
minor_changes:
  - flexstart - C(flexstart why JOB) tells any user what a job waits for, or why it is held.
  - flexstart - C(flexstart status) also shows held jobs, failing or closed partitions, failed deletions, other controllers'
    groups, damaged records, a lost C(Include) line and a wrong clock.
  - flexstart - a failed boot ends within about a minute, and its step and last lines reach the job's comment and the journal.
    A partition closes itself when three boots or prologs of at least two jobs fail in a row.
  - flexstart - a job's comment tells of a failed C(Prolog), and the node of a VM that vanishes under a job goes down at once.
  - flexstart - a comment ends with C(It got VMs on try 1) in place of C(Tries that got VMs), and a node's reason makes its
    point within the 20 characters that C(sinfo -R) shows.
  - flexstart - a step makes a bounded number of API reads, however many jobs wait.
  - compute_flex_request_info - each request also has C(health), C(deletion_error) and C(installation_id).
bugfixes:
  - flexstart - an unreachable zone, another job's failing read or a damaged record no longer stops every release of VMs.
  - flexstart - a second controller with the same cluster id, or a booted copy of a controller's disk, no longer deletes the
    first one's VMs.
  - flexstart - a deletion whose operation fails is reported, and fails the drift check.
  - flexstart - a job moves to the next zone when Google calls its wait indefinite, and waits when the region's limit on open
    requests is reached.
  - flexstart - a job that a zone refuses for its machine type, or because the zone does not queue, tries the other zones and
    is then held.
  - flexstart - a job that is requeued at once, as an expedited one is, pauses between rounds of the zones.
  - flexstart - a hand-edited record is named instead of causing a traceback or a hang, and a wrong clock is no longer blamed
    on the image.
  - flexstart - a stock-out no longer fails a step, and a move to the next zone is C(waiting) instead of C(broken).
  - flexstart - on Slurm 22.05, cancelling hundreds of jobs no longer starts a Python process for each.
  - flexstart - from Slurm 23.11, Debian's slurmctld no longer stands still to look up nodes that never got a VM.
  - flexstart - a step that is run by hand, or by the role, also reaches the journal.
  - flexstart - from Slurm 23.11, a reconfigure that meets a power-saving hook no longer stops all of Slurm for half a minute.
