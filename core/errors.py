TYPE_CHECKING = False  # the hook comes this way, and `collections` is slow to import
if TYPE_CHECKING:
    from collections.abc import Mapping


class UserError(Exception):
    """Something the user can mend. Its message is shown as one line, without a traceback."""


def refuse_unreadable(reasons: "Mapping[str, str]") -> None:
    """Raises for the first of these paths, if there is any."""
    for path, reason in reasons.items():
        raise UserError(f"cannot read {path}: {reason}")
