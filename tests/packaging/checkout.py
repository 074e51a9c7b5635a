"""Copies of the project, so that building it leaves nothing in the real checkout."""

import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
INSTALLED_AS = {"ode": "ode", "agents": "ode/agents", "codecs": "ode/codecs", "tables": "ode/tables"}


def copy_project(target):
    target.mkdir(exist_ok=True)
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, target)
    for folder in INSTALLED_AS:
        shutil.copytree(ROOT / folder, target / folder, ignore=shutil.ignore_patterns("__pycache__", ".*"))
    return target


def build_wheel(project):
    """The wheel, made by way of the source distribution as a release is, and what the build printed."""
    command = [sys.executable, "-P", "-m", "build", "--no-isolation"]
    build = subprocess.run(command, cwd=project, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    assert build.returncode == 0, build.stdout
    [wheel] = (project / "dist").glob("*.whl")
    return wheel, build.stdout
