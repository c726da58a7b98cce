"""The log's line format.

A line is one JSON object that ends with `"v":1,"crc":"xxxxxxxx"}`. The checksum is CRC-32 over every byte before
`,"crc"`. Each line of a command but its last has `"more":true`.
"""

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
    if line[-_TRAILER_BYTES:] != _TRAILER % crc32(line[:-_CHECKSUM_BYTES]):
        version = re.search(rb',"v":(\d{1,9}),"crc":"([0-9a-f]{8})"}\n', line[-64:])
        if version and int(version[2], 16) == crc32(line[:-_CHECKSUM_BYTES]):
            raise BadLine(f"it has log format {int(version[1])}, which needs a newer goald")
        raise BadLine("its checksum does not match")
    try:
        return _decode(line)
    except msgspec.DecodeError as error:
        raise BadLine(f"this goald cannot read it, so a newer one may have written it ({error})") from None
