import tomllib
from importlib.metadata import distributions

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from tests.packaging.checkout import ROOT

OLDEST_PYTHON = "3.11.0"


def pins_for_the_oldest_python():
    lines = (ROOT / "constraints.txt").read_text().splitlines()
    pins = [Requirement(line) for line in lines if not line.startswith("#")]
    return {
        canonicalize_name(pin.name): str(pin.specifier).removeprefix("==")
        for pin in pins
        if pin.marker is None or pin.marker.evaluate({"python_full_version": OLDEST_PYTHON})
    }


def test_every_dependency_is_pinned_to_a_version_that_it_allows():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    pins = pins_for_the_oldest_python()
    for group in [project["dependencies"], *project["optional-dependencies"].values()]:
        for requirement in map(Requirement, group):
            assert pins[canonicalize_name(requirement.name)] in requirement.specifier, requirement


def test_no_pin_refuses_the_oldest_python():
    pins = pins_for_the_oldest_python()
    pinned = [package for package in distributions() if pins.get(canonicalize_name(package.name)) == package.version]
    assert pinned
    for package in pinned:
        assert OLDEST_PYTHON in SpecifierSet(package.metadata.get("Requires-Python", "")), package.name
