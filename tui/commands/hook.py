"""`tokwatch hook`. It runs on every tool call, and whatever goes wrong it exits 0 with no decision."""

import sys


def run(words: list[str]) -> int:
    try:
        content = sys.stdin.buffer.read()
        if b'"agent_id"' in content:  # the controller's calls leave before anything is imported
            _answer(content, words)
    except BaseException:
        pass
    return 0


def _answer(content: bytes, words: list[str]) -> None:
    import gc

    gc.disable()
    import orjson

    from tokwatch.core.claude.hooks import parse_request
    from tokwatch.core.guard.hook import answer
    from tokwatch.core.places import cache_folder
    from tokwatch.core.quantities import parse_count
    from tokwatch.core.read.cache import Cache
    from tokwatch.core.read.store import Store
    from tokwatch.core.settings import load_settings

    words = [part for word in words for part in word.split("=")]
    flags = {flag.removeprefix("--"): parse_count(value) for flag, value in zip(words[::2], words[1::2], strict=True)}
    settings = load_settings()
    settings = settings._replace(guard=settings.guard._replace(**flags))
    if decision := answer(parse_request(content), settings, Store(Cache(cache_folder()))):
        sys.stdout.write(orjson.dumps(decision).decode() + "\n")
        sys.stdout.flush()
