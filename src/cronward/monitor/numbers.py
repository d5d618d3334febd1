"""Numbers in an address or a form."""


def whole_number(text: str) -> int | None:
    """None unless it is one that any database could hold."""
    return int(text) if text.isascii() and text.isdigit() and len(text) <= 18 else None
