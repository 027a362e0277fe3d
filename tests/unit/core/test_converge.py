"""The driver's promises, on a kind that only records what it is asked."""

import pytest

from ansible_collections.flexstart.gcp.plugins.module_utils._core.converge import Change, Step, converge
from ansible_collections.flexstart.gcp.plugins.module_utils._core.disrupt import ask_permit
from ansible_collections.flexstart.gcp.plugins.module_utils._core.errors import (
    DisruptionRefused,
    FlexstartError,
    InputError,
)

WRITE = Step("write", ("update",))
GUARDED = Step("retry twice", ("replace",), only_if_idle=True)


class Recorder:
    changes_at_once = 1

    def __init__(self, busy_from=None):
        self.calls = []
        self.busy_from = busy_from

    def read(self, wanted):
        return None

    def plan(self, wanted, found):
        return wanted

    def require_idle(self, change, step):
        self.calls.append("look")
        if self.calls.count("look") == self.busy_from:
            raise DisruptionRefused("busy")

    def apply(self, change, step, before_retry):
        if isinstance(step.does, Exception):
            raise step.does
        self.calls.append(change.name)
        for _ in range(2 if step is GUARDED else 0):
            before_retry()
            self.calls.append(change.name)

    def observe(self, change, outcome):
        outcome.result["calls so far"] = len(self.calls)


def change(name, *steps, **more):
    return Change("thing", name, "", None, steps, **more)


def test_check_mode_predicts_the_actions_and_takes_no_step():
    changes = [change("a", WRITE, Step("wait"), GUARDED, blocker="Not yet."), change("b")]
    kind = Recorder()
    assert [outcome.actions for outcome in converge(kind, changes, True)] == [["update", "replace"], []]
    assert kind.calls == []


def test_every_blocker_is_named_before_the_first_write():
    kind = Recorder()
    with pytest.raises(InputError, match=r"No b\.\nNo c\."):
        converge(kind, [change("a", WRITE), change("b", blocker="No b."), change("c", blocker="No c.")], False)
    assert kind.calls == []


@pytest.mark.parametrize(("busy_from", "tries"), [(None, 3), (1, 0), (2, 1), (3, 2)])
def test_a_guarded_write_is_checked_before_every_try(busy_from, tries):
    kind = Recorder(busy_from)
    [outcome] = converge(kind, [change("a", GUARDED)], False)
    assert kind.calls == (["look", "a"] * tries + ["look"])[:6]
    assert (bool(outcome.error), outcome.actions) == ((False, ["replace"]) if tries == 3 else (True, []))


@pytest.mark.parametrize("error", [FlexstartError("no"), OSError(28, "No space left")])
def test_a_failure_ends_only_its_own_change_and_keeps_what_was_done(error):
    failing = change("a", WRITE, Step(error, ("restart",)), Step("never", ("remove",)))
    outcomes = converge(Recorder(), [failing, change("b", WRITE)], False)
    assert [(outcome.actions, bool(outcome.error)) for outcome in outcomes] == [(["update"], True), (["update"], False)]


def test_stages_order_the_writes_but_not_the_outcomes():
    kind = Recorder()
    outcomes = converge(kind, [change("late", WRITE), change("early", WRITE, stage=-1)], False)
    assert kind.calls == ["early", "late"]
    assert [(outcome.name, outcome.result["calls so far"]) for outcome in outcomes] == [("late", 2), ("early", 2)]


@pytest.mark.parametrize(
    ("disrupt", "use", "harmless", "granted", "guarded"),
    [
        ("never", None, False, False, False),
        ("never", None, True, True, True),
        ("never", "a job", True, False, False),
        ("if_idle", None, False, True, True),
        ("if_idle", "a job", False, False, False),
        ("always", "a job", False, True, False),
    ],
)
def test_what_disrupt_permits(disrupt, use, harmless, granted, guarded):
    permit = ask_permit(disrupt, lambda: use, harmless_if_idle=harmless)
    assert (permit.granted, permit.only_if_idle) == (granted, guarded)


@pytest.mark.parametrize(("error", "taken"), [(FlexstartError("No."), []), (DisruptionRefused("Busy."), ["b", "c"])])
def test_a_failure_stops_the_later_stages_of_its_chain_and_no_other(error, taken):
    kind = Recorder()
    changes = [
        change("c", WRITE, chain="ours", stage=2),
        change("b", WRITE, chain="ours", stage=1),
        change("a", Step(error), chain="ours"),
        change("loose", Step(error)),
        change("other", WRITE, chain="theirs", stage=3),
        change("free", WRITE, stage=3),
    ]
    outcomes = converge(kind, changes, False)
    assert kind.calls == [*taken, "other", "free"]
    assert taken or "Since thing a failed" in outcomes[0].error.msg


def test_a_failed_change_is_tidied_up_and_keeps_its_first_error():
    kind = Recorder()
    tidy_up = [Step(FlexstartError("Second.")), Step("sweep")]
    changes = [change("a", Step(FlexstartError("First.")), tidy_up=tidy_up), change("b", tidy_up=tidy_up)]
    assert (converge(kind, changes, False)[0].error.msg, kind.calls) == ("First.", ["a"])


def test_a_prediction_is_broken_where_the_real_run_would_be_blocked():
    (outcome,) = converge(Recorder(), [change("a", blocker="No policy.")], True)
    assert (outcome.health, outcome.detail) == ("broken", "No policy.")
