"""The log's line format.

A line is one JSON object that ends with `"v":1,"crc":"xxxxxxxx"}`. The checksum is CRC-32 over every byte before
`,"crc"`. Each line of a command but its last has `"more":true`.
"""

import contextlib
import functools
import operator
import re
from zlib import crc32

import msgspec

from goald.domain.base import Event
from goald.domain.model import EVENT_TYPES
from goald.errors import Invalid

FORMAT_VERSION = 1
LINE_BYTES_MAX = 8 << 20
_VERSION = b',"v":%d' % FORMAT_VERSION
_TRAILER = _VERSION + b',"crc":"%08x"}\n'
_TRAILER_BYTES = len(_TRAILER % 0)
_CHECKSUM_BYTES = _TRAILER_BYTES - len(_VERSION)

_trailer_of = operator.itemgetter(slice(-_TRAILER_BYTES, None))
_checked_part_of = operator.itemgetter(slice(-_CHECKSUM_BYTES))
_seq_of = operator.attrgetter("seq")
_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder[Event](functools.reduce(operator.or_, EVENT_TYPES)).decode


class BadLine(Exception):
    pass


def draft(event: Event) -> tuple[bytes, Event]:
    """An event's JSON, and the event as replay will see it: msgspec validates only when it decodes."""
    try:
        body = _encode(event)
    except UnicodeEncodeError:
        raise Invalid("not-utf-8", "The text is not valid UTF-8.", "Convert it, and try again.") from None
    if len(body) > LINE_BYTES_MAX:
        raise Invalid("event-too-large", f"An event may have at most {LINE_BYTES_MAX:,} bytes.", "Send less at once.")
    return body, _decode(body)


def seal(body: bytes, more: bool) -> bytes:
    opened = body[:-1] + b',"more":true' if more else body[:-1]
    return opened + _TRAILER % crc32(_VERSION, crc32(opened))


def read(line: bytes) -> Event:
    if _trailer_of(line) != _TRAILER % crc32(_checked_part_of(line)):
        version = re.search(rb',"v":(\d{1,9}),"crc":"([0-9a-f]{8})"}\n', line[-64:])
        if version and int(version[2], 16) == crc32(_checked_part_of(line)):
            raise BadLine(f"it has log format {int(version[1])}, which needs a newer goald")
        raise BadLine("its checksum does not match")
    try:
        return _decode(line)
    except msgspec.DecodeError as error:
        raise BadLine(f"this goald cannot read it, so a newer one may have written it ({error})") from None


def read_in_order(batch: list[bytes], first_seq: int) -> tuple[list[Event], str | None]:
    """The events up to the first bad line, and what is wrong with that one.

    Replay spends most of its time here, so a sound batch is checked whole, in loops that run in C.
    """
    if b"".join(map(_trailer_of, batch)) == _TRAILER * len(batch) % tuple(map(crc32, map(_checked_part_of, batch))):
        with contextlib.suppress(msgspec.DecodeError):
            events = list(map(_decode, batch))
            if list(map(_seq_of, events)) == list(range(first_seq, first_seq + len(batch))):
                return events, None
    events = []
    for seq, line in enumerate(batch, first_seq):
        try:
            event = read(line)
        except BadLine as error:
            return events, str(error)
        if event.seq != seq:
            return events, f"event {seq} should be here, not event {event.seq}"
        events.append(event)
    return events, None


def line_start(kind: type[Event]) -> bytes:
    """How each line of such an event begins."""
    return b'{"type":"%b"' % str(kind.__struct_config__.tag).encode()
