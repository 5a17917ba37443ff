class UserError(Exception):
    """Something the user can mend. Its message is shown as one line, without a traceback."""


def refuse_unreadable(reasons: dict[str, str]) -> None:
    """Raises for the first of these paths, if there is any."""
    for path, reason in reasons.items():
        raise UserError(f"cannot read {path}: {reason}")
