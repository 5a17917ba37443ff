import pytest


@pytest.fixture(autouse=True)
def managed_dir(tmp_path, monkeypatch):
    """No test, and no program that a test starts, may read this machine's managed settings."""
    monkeypatch.setenv("TOKWATCH_MANAGED_DIR", str(tmp_path / "managed"))
    return tmp_path / "managed"
