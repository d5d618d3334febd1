"""However a stream is cut into chunks, and wherever it is shortened, the result is the same and no secret shows."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cronward.core.output.excerpt import HEAD, TAIL, Excerpt
from cronward.core.output.masking import Masker
from cronward.core.output.matching import LONGEST_LINE, Matcher
from cronward.core.output.reason import last_meaningful_line
from cronward.records.live_output import LiveWriter

SECRET = "QZJXKVWQZJXKVW"
MASKER = Masker({"DB_PASSWORD": SECRET})


def feed(keeper, data, size):
    for start in range(0, len(data), size):
        keeper.feed(data[start : start + size])
    return keeper


@given(st.binary(max_size=300), st.integers(1, 50), st.integers(1, 40), st.integers(1, 40))
def test_excerpt_is_the_head_and_the_tail(data, size, head, tail):
    rest = data[head:]
    assert feed(Excerpt(head, tail), data, size).parts() == (data[:head], max(len(rest) - tail, 0), rest[-tail:])


@given(st.integers(0, 20), st.integers(0, 20), st.integers(100, 9000))
def test_no_piece_of_a_secret_survives_a_cut(lead, trail, size):
    data = ("." * lead + f"{SECRET} {'.' * 30}" * 900 + "." * trail).encode()
    text = feed(Excerpt(5000, 5000, MASKER.reach), data, size).masked(MASKER)
    assert "***" in text
    assert not set(text) & set(SECRET)


@given(size=st.integers(1, 30))
def test_live_output_never_holds_half_a_secret(tmp_path_factory, size):
    path = tmp_path_factory.mktemp("live") / "out"
    writer, data = LiveWriter(str(path), MASKER), f"a {SECRET} b\n".encode() * 3
    for start in range(0, len(data), size):
        writer.feed(data[start : start + size])
        writer.flush()
    assert path.read_text() == "a *** b\n" * 3


@given(st.lists(st.sampled_from(["Done", "not Done", "Done é", ""]), max_size=6), st.integers(1, 9))
def test_patterns_match_whole_lines_whatever_the_chunks(lines, size):
    matcher = feed(Matcher(["^Done$", "e é"], MASKER), "\n".join(lines).encode(), size)
    matcher.finish()
    assert {line for _, line in matcher.matches} == {"Done", "Done é"} & set(lines)


def test_pattern_never_spans_lines_and_a_leading_wildcard_changes_nothing():
    patterns = [r"errors:\s*[1-9]", "(?i).*fatal.*", "^.*?rows"]
    matcher = feed(Matcher(patterns, MASKER), b"errors:\n5 rows\n" + b"x" * 900_000 + b"\nerrors: 2 FATAL\n", 10**6)
    assert dict(matcher.matches) == dict(zip(patterns, ["errors: 2 FATAL", "errors: 2 FATAL", "5 rows"], strict=True))


def test_pattern_is_found_across_the_pieces_of_an_endless_line():
    matcher = feed(Matcher(["needle", "^x"], MASKER), b"y" + b"x" * (LONGEST_LINE - 3) + b"needle" + b"x" * 99, 1025)
    matcher.finish()
    assert matcher.matches == [("needle", "a very long line")]


def test_a_private_key_that_is_printed_in_pieces_is_masked_in_the_live_output(tmp_path):
    writer = LiveWriter(str(tmp_path / "live"), MASKER)
    for line in ["-----BEGIN PRIVATE KEY-----", *["MIIEowIBAAKCAQEA" * 4] * 100, "abc=", "-----END PRIVATE KEY-----"]:
        writer.feed(f"{line}\n".encode())
        writer.flush()
    assert (tmp_path / "live").read_text().replace("***\n", "") == (
        "-----BEGIN PRIVATE KEY-----\n-----END PRIVATE KEY-----\n"
    )


@pytest.mark.parametrize("size", [7, 4096, 1 << 20])
@pytest.mark.parametrize("before", [560, 700, 9000])
def test_a_fault_in_the_part_left_out_is_still_the_reason(before, size):
    error = f'rsync: [sender] send_files failed to open "/srv/{SECRET}": Permission denied (13)\n'
    summary = "rsync error: some files/attrs were not transferred (see previous errors) (code 23) at main.c(1338)\n"
    progress = "photo.jpg\n  512 100%  1kB/s\n"
    excerpt = Excerpt(HEAD, TAIL, MASKER.reach)
    feed(excerpt, (progress * before + error + progress * 4000 + summary).encode(), size)
    assert last_meaningful_line(excerpt.masked(MASKER)) == error.replace(SECRET, "***").strip()
