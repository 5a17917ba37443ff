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
    import msgspec

    from tokwatch.core.guard.decision import ToolRequest, decide
    from tokwatch.core.places import cache_folder
    from tokwatch.core.quantities import parse_count
    from tokwatch.core.settings import load_settings
    from tokwatch.core.sources.claude import hooks
    from tokwatch.core.sources.claude.tools import hands_back
    from tokwatch.core.store.cache import Cache
    from tokwatch.core.store.store import Store
    from tokwatch.core.words import is_safe_id
    from tokwatch.tui.commands.caller import sources_of

    words = [part for word in words for part in word.split("=")]
    flags = {flag.removeprefix("--"): parse_count(value) for flag, value in zip(words[::2], words[1::2], strict=True)}
    settings, request = load_settings(), hooks.parse_request(content)
    settings = settings._replace(guard=settings.guard._replace(**flags))
    if request.event != hooks.BEFORE_A_TOOL or not is_safe_id(request.agent) or hands_back(request.tool):
        return
    sources = sources_of(request)
    asking = ToolRequest(request.session, request.agent, request.use_id)
    if decision := decide(asking, sources.first, settings, Store(sources, Cache(cache_folder()))):
        answer = hooks.note_answer(decision.words) if decision.kind == "note" else hooks.denial_answer(decision.words)
        sys.stdout.write(msgspec.json.encode(answer).decode() + "\n")
        sys.stdout.flush()
