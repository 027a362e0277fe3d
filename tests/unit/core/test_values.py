import pytest

from ansible_collections.flexstart.gcp.plugins.module_utils._core import names
from ansible_collections.flexstart.gcp.plugins.module_utils._core.durations import format_duration, parse_duration
from ansible_collections.flexstart.gcp.plugins.module_utils._core.errors import InputError
from ansible_collections.flexstart.gcp.plugins.module_utils._core.values import parse_choice


@pytest.mark.parametrize(
    ("typed", "seconds"),
    [("90m", 5400), (" 12H ", 43200), ("7d", 604800), ("1d 12h", 129600), ("1.5 hours", 5400), (600, 600), ("60", 60)],
)
def test_durations_as_people_type_them(typed, seconds):
    assert parse_duration("timeout", typed) == seconds
    assert parse_duration("timeout", format_duration(seconds)) == seconds


@pytest.mark.parametrize("typed", ["", "-5m", "12:00:00", "soon", True, "5ms", "1 month", None])
def test_what_is_no_duration_is_refused(typed):
    with pytest.raises(InputError, match=r"timeout: .* is not a duration"):
        parse_duration("timeout", typed)


def test_a_required_unit_explains_what_yaml_did():
    with pytest.raises(InputError, match=r"720 needs a unit.*12:00"):
        parse_duration("max_time", 720, require_unit=True)


def test_a_wrong_choice_names_all_and_the_nearest():
    with pytest.raises(InputError, match=r"not one of BLOCK, CLUSTER\. Did you mean BLOCK"):
        parse_choice("distance", "blok", ["BLOCK", "CLUSTER"])


@pytest.mark.parametrize("place", ["us-central1", "us-central1-c", "us-central1-ai1a"])
def test_region_of(place):
    assert names.region_of(place) == "us-central1"


@pytest.mark.parametrize("name", ["Pool", "1pool", "pool-", "a/b", "a\nb", "a" * 64])
def test_bad_names_are_refused(name):
    with pytest.raises(InputError, match="not a valid name"):
        names.parse_name("name", name)


def test_the_hash_in_stored_names_never_changes():
    assert names.content_hash({"b": 2, "a": 1}) == "43258cff"
