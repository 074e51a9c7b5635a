import re
import zipfile

from tests.packaging.checkout import INSTALLED_AS, build_wheel, copy_project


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
