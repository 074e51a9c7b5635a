class UserError(Exception):
    """A mistake or a missing part that the user can mend. It is shown as one line, with no traceback."""
