"""Apache Kafka's jars: fetched once into the user's cache, and checked against `kafka-jars.sha256` at every start."""

import hashlib
import os
import shutil
from collections.abc import Mapping
from importlib.resources import files
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

from rich.console import Console
from rich.progress import track

from ode.errors import UserError

INSTALL_EXTRA = 'install the `broker` extra (pip install ".[broker]"), or set ODE_KAFKA_BROKERS to use a cluster'


def pinned_jars() -> dict[str, str]:
    """The SHA-256 of each jar, by its Maven coordinates."""
    lines = files("ode.local").joinpath("kafka-jars.sha256").read_text().splitlines()
    return {coordinates: checksum for checksum, coordinates in map(str.split, lines)}


def cached_jars(checksums: Mapping[str, str]) -> list[Path]:
    """The path of each jar. One that is missing from the cache, or damaged there, is fetched."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "ode" / "jars"
    paths = {coordinates: cache / f"{coordinates.replace(':', '-')}.jar" for coordinates in checksums}
    wanted = [name for name, path in paths.items() if not path.exists() or sha256(path) != checksums[name]]
    if wanted:
        if find_spec("jgo") is None:
            raise UserError(f"Kafka cannot be fetched without jgo: {INSTALL_EXTRA}")
        cache.mkdir(parents=True, exist_ok=True)
        console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)
        console.print(f"Fetching Apache Kafka into {cache}; this happens once")
        for name in track(wanted, "Fetching", console=console, transient=True, disable=not console.is_terminal):
            _fetch(name, checksums[name], paths[name])
    return list(paths.values())


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _fetch(coordinates: str, checksum: str, target: Path) -> None:
    from jgo.constants import default_maven_repo
    from jgo.maven import MavenContext

    # A jar gets its name only when it is whole and checked, so two processes may fetch at once.
    with TemporaryDirectory(dir=target.parent) as staging:
        maven = MavenContext(repo_cache=Path(staging), local_repos=[default_maven_repo()], timeout=60)
        try:
            fetched = maven.create_dependency(coordinates).artifact.resolve()
        except (OSError, RuntimeError) as error:
            raise UserError(
                f"could not fetch {coordinates} from Maven Central ({type(error).__name__}): "
                "check the network or HTTPS_PROXY, or set ODE_KAFKA_BROKERS to use a cluster"
            ) from None
        jar = Path(shutil.copyfile(fetched, Path(staging) / target.name))
        if sha256(jar) != checksum:
            raise UserError(
                f"{coordinates} does not match its recorded checksum and was not used: "
                f"look for a damaged copy in {default_maven_repo()} or in a proxy"
            )
        jar.replace(target)
