"""The phrases of the Lempel-Ziv (1976) parse, for showing. `parse` only counts them."""


def phrases(text: str) -> list[str]:
    """Each is the shortest block that does not also start earlier; the last may be unfinished.

    >>> phrases("01101001")
    ['0', '1', '10', '100', '1']
    """
    found, start = [], 0
    while start < len(text):
        end, copy = start + 1, 0
        # A copy of a longer block cannot start before the first copy of a shorter one.
        while end < len(text) and (copy := text.find(text[start:end], copy, end - 1)) >= 0:
            end += 1
        found.append(text[start:end])
        start = end
    return found
