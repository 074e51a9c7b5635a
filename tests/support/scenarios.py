"""Holds what came out of a run against the `must` and `mustNot` lists of the public scenarios."""

from tests.support.shared import shared_json, shared_path

PATHS_TOPIC = "CMBsmEvents"


def scenario_names():
    return list(_scenarios())


def scenario_path(name):
    return shared_path(f"scenarios/{name}.jsonl.gz")


def unmet(name, values_by_topic, event_types=None):
    """A line for each expectation that does not hold.

    `values_by_topic` maps topic names, with or without `topic.`, to parsed values. `event_types` limits the
    expectations to those of some types; `BsmEvent` is a path.
    """
    events = _events_by_type(values_by_topic)
    problems = []
    for demand in ("must", "mustNot"):
        for entry in _scenarios()[name][demand]:
            kind, fields = entry["eventType"], entry.get("fields", {})
            if event_types is not None and kind not in event_types:
                continue
            candidates = events.get(kind, [])
            found = sum(matches(fields, event) for event in candidates)
            wanted = entry.get("count") if demand == "must" else 0
            if found == 0 if wanted is None else found != wanted:
                wanted = "some" if wanted is None else wanted
                problems.append(f"{name}: wanted {wanted} {kind} {fields}, found {found} among {candidates[:3]}")
    return problems


def matches(expected, actual):
    """Objects match member by member, lists as sets, and `min` and `max` give an inclusive range."""
    if isinstance(expected, dict) and expected and expected.keys() <= {"min", "max"}:
        return isinstance(actual, int | float) and expected.get("min", actual) <= actual <= expected.get("max", actual)
    if isinstance(expected, dict):
        return isinstance(actual, dict) and all(matches(value, actual.get(key)) for key, value in expected.items())
    if isinstance(expected, list):
        return (
            isinstance(actual, list)
            and all(any(matches(each, other) for other in actual) for each in expected)
            and all(any(matches(each, other) for each in expected) for other in actual)
        )
    return expected == actual


def _scenarios():
    return shared_json("scenarios/expected.json")["scenarios"]


def _events_by_type(values_by_topic):
    events = {}
    for topic, values in values_by_topic.items():
        name = topic.removeprefix("topic.")
        # CmEvent holds copies, which would count twice.
        if name == PATHS_TOPIC or (name.startswith("Cm") and name != "CmEvent"):
            for value in filter(None, values):
                events.setdefault("BsmEvent" if name == PATHS_TOPIC else value.get("eventType"), []).append(value)
    return events
