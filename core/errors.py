class UserError(Exception):
    """Something the user can mend. Its message is shown as one line, without a traceback."""
