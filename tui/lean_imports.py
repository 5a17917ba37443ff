"""Imports libraries without the parts that tokwatch does not use, as imports take most of a short run's time."""

import sys


def import_msgspec() -> None:
    """Imports msgspec without its optional typing_extensions, which would load the slow `inspect` and `ast`."""
    if "typing_extensions" not in sys.modules:
        sys.modules["typing_extensions"] = None  # type: ignore[assignment]  # Python's way to refuse an import
        try:
            import msgspec  # noqa: F401
        finally:
            del sys.modules["typing_extensions"]
