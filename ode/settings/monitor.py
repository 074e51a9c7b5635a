from pathlib import Path

from ode.settings.base import Settings


class MonitorSettings(Settings, title="Monitor"):
    ode_monitor_config: Path | None = None
    """A TOML file of parameters for the Conflict Monitor's checks. Give every worker the same one."""
