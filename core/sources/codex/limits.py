"""Reads how much of the subscription's usage limits is used, which Codex logs after every model call."""

from collections.abc import Iterator

from msgspec.structs import replace

from tokwatch.core.model.events import Reading
from tokwatch.core.model.limits import model_of, own_limit_name, window_id, window_length
from tokwatch.core.sources.codex.records import RateLimits
from tokwatch.core.words import DAY, MINUTE, SECOND

_LONGEST_WINDOW = 366 * DAY
_CONFIRM_EVERY = MINUTE
_SAME_RESET = 10 * MINUTE
_REAL_FALL = 10  # points


def new_readings(limits: RateLimits, time: int, latest: dict[str, Reading], model: str) -> Iterator[Reading]:
    """Yields each usage limit reading that has changed, or is a minute newer than the last, and stores it in `latest`.

    `model` is the model in use: some versions log a model's separate limit under the id of the plan-wide one.
    """
    meter = own_limit_name(model)
    if not time or (limits.limit_id not in (None, "codex") and not meter):  # an unknown meter is not the plan's
        return
    for logged in (limits.primary, limits.secondary):
        if logged is None or not logged.window_minutes or logged.used_percent is None:
            continue
        minutes, used = logged.window_minutes, float(logged.used_percent)
        length = (minutes + 1 if minutes % 60 == 59 else minutes) * MINUTE  # early versions were a minute short
        resets = logged.resets_at * SECOND if logged.resets_at else time + (logged.resets_in_seconds or 0) * SECOND
        if not 0 <= used <= 1000 or not time < resets <= time + 2 * length or length > _LONGEST_WINDOW:
            continue
        # Just after a change of model, the former one's figures are logged once more.
        same = [name for name, each in latest.items() if each.resets == resets and window_length(name) == length]
        window = same[0] if same else window_id(length, meter)
        before = latest.get(window)
        if before and abs(resets - before.resets) > _SAME_RESET:
            before = None
        if before is None or before.used != used or time - before.time >= _CONFIRM_EVERY:
            fell = before is not None and used <= before.used - _REAL_FALL
            latest[window] = Reading(time, window, used, resets, fell=fell)
            yield latest[window]


def reached_limit(time: int, latest: dict[str, Reading]) -> Reading:
    """Guesses which usage limit refused a call, as the error does not say: of those at 100%, the last to reset."""
    model = model_of(max(latest, key=lambda name: latest[name].time, default=""))  # of the meter in use
    full = [
        each for each in latest.values() if each.used >= 100 and each.resets > time and model_of(each.window) == model
    ]
    last_to_reset = max(full, key=lambda reading: reading.resets, default=Reading(time, "", 100, 0))
    return replace(last_to_reset, time=time, refused=True, fell=False)
