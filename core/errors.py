class UserError(Exception):
    """Something the user can mend. Its message is shown as one line, without a traceback."""


def raise_if_unreadable(reasons: dict[str, str]) -> None:
    """Raises UserError for the first path in `reasons`, which maps unreadable paths to why. Does nothing if empty."""
    for path, reason in reasons.items():
        raise UserError(f"cannot read {path}: {reason}")
