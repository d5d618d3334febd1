"""Numbers in an address or a form."""


def whole_number(text: str) -> int | None:
    """The number, or None if the text is not one or is too large for a database."""
    return int(text) if text.isascii() and text.isdigit() and len(text) <= 18 else None
