class UserError(Exception):
    """Something the user can mend. Its message is shown as one line, without a traceback."""


def refuse_unreadable(reasons: dict[str, str]) -> None:
    """Raises UserError for the first unreadable path, given each with its reason. It does nothing if there is none."""
    for path, reason in reasons.items():
        raise UserError(f"cannot read {path}: {reason}")
