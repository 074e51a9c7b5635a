"""The Faust tables that keep the stages' state across restarts."""
