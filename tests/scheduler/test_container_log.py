from hypothesis import given
from hypothesis import strategies as st

from cronward.scheduler.output import LONGEST_LINE, LineMarker


@given(st.lists(st.binary(min_size=1, max_size=30)))
def test_every_line_is_marked_and_is_only_text(pieces):
    marker = LineMarker("[job] ")
    *lines, rest = b"".join(map(marker.feed, [*pieces, b""])).decode().split("\n")
    assert not rest
    assert all(line.startswith("[job] ") and "\x1b" not in line and "\r" not in line for line in lines)


def test_a_line_is_held_until_it_ends_or_is_too_long():
    marker = LineMarker("> ")
    assert [marker.feed(piece) for piece in (b"a\xc3", b"\xa9\r\nb", b"")] == [b"", "> aé\n".encode(), b"> b\n"]
    assert len(marker.feed(b"x" * (LONGEST_LINE + 1))) > LONGEST_LINE
