import pytest

from tests.support.flows import analyze_file
from tests.support.scenarios import scenario_names, scenario_path, unmet


@pytest.mark.parametrize("name", scenario_names())
def test_scenario_gives_what_it_must_and_nothing_that_it_must_not(name):
    result = analyze_file(scenario_path(name))

    assert unmet(name, {topic: result.values(topic) for topic in result.by_topic}) == []
    assert [topic for topic in result.by_topic if topic.startswith("dlq.")] == []
