"""`tokwatch hook`. It runs on every tool call, and whatever goes wrong it exits 0 with no decision."""

import sys


def run(words: list[str]) -> int:
    try:
        content = sys.stdin.buffer.read()
        if _may_need_an_answer(content):
            import gc

            gc.disable()
            from tokwatch.tui.commands.hook_answer import answer

            sys.stdout.write(answer(content, words))
            sys.stdout.flush()
    except BaseException:
        pass
    return 0


def _may_need_an_answer(content: bytes) -> bool:
    """Most calls leave here, before anything slow is imported."""
    if b'"PreToolUse"' in content and any(word in content for word in (b'"agent_id"', b'"Agent"', b'"Task"')):
        return True
    if b'"SessionStart"' in content or b'"SessionEnd"' in content:
        return True
    from tokwatch.core.guard.folder import mark_names

    waiting = (name.rpartition(".") for name in mark_names() if ".lost-" in name or name.endswith(".stopping"))
    return any(subject.encode() in content for subject, _, _ in waiting)
