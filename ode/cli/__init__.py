"""The `ode` command."""
