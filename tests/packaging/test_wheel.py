import re
import tomllib
import zipfile

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.packaging.checkout import INSTALLED_AS, ROOT, build_wheel, copy_project


def test_the_wheel_holds_every_module_and_data_file_and_builds_without_a_warning(tmp_path):
    project = copy_project(tmp_path)
    expected = {
        f"{package}/{path.relative_to(project / folder)}"
        for folder, package in INSTALLED_AS.items()
        for path in (project / folder).rglob("*")
        if path.is_file()
    }
    wheel, output = build_wheel(project)
    with zipfile.ZipFile(wheel) as archive:
        assert {name for name in archive.namelist() if ".dist-info/" not in name} == expected
    assert "ode/__init__.py" not in expected
    assert re.findall(r".*\wWarning.*", output) == []


def test_every_dependency_is_pinned_to_a_version_that_it_allows():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    lines = (ROOT / "constraints.txt").read_text().splitlines()
    pins = {canonicalize_name(name): version for name, version in (line.split("==") for line in lines)}
    for group in [project["dependencies"], *project["optional-dependencies"].values()]:
        for requirement in map(Requirement, group):
            assert pins[canonicalize_name(requirement.name)] in requirement.specifier, requirement
