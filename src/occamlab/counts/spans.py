"""Sets of draws, as sorted lists of ranges that do not touch."""

from collections.abc import Iterable


def united(spans: Iterable[range]) -> list[range]:
    """
    >>> united([range(5, 8), range(0, 2), range(2, 3), range(6, 7)])
    [range(0, 3), range(5, 8)]
    """
    result: list[range] = []
    for span in sorted(filter(None, spans), key=lambda span: span.start):
        if result and span.start <= result[-1].stop:
            result[-1] = range(result[-1].start, max(span.stop, result[-1].stop))
        else:
            result.append(span)
    return result


def without(spans: Iterable[range], removed: Iterable[range]) -> list[range]:
    """
    >>> without([range(10)], [range(2, 4), range(9, 12)])
    [range(0, 2), range(4, 9)]
    """
    holes = united(removed)[::-1]
    result = []
    for span in united(spans):
        start = span.start
        while holes and holes[-1].start < span.stop:
            result.append(range(start, holes[-1].start))
            start = max(start, holes[-1].stop)
            if start > span.stop:
                break  # the hole may reach into the next span
            holes.pop()
        result.append(range(start, span.stop))
    return list(filter(None, result))
