"""How much is read. Each limit is well above real use; docs/data.md lists them."""

from fedkeys.errors import InputError

GB = 10**9
FILE_BYTES = 1 * GB
SMS_BACKUP_BYTES = 32 * GB
"""Larger, since it holds the pictures too, and is read a piece at a time."""
UNPACKED_BYTES = 4 * GB
"""All that is read out of zips and workbooks."""
PACKING_RATIO, PACKING_RATIO_FROM_BYTES = 400, 50 * 10**6
FILES = 1_000_000
FOLDER_DEPTH = 32
ZIP_DEPTH = 3
XML_DEPTH = 32
MESSAGE_CHARS = 100_000
NAME_CHARS = 1_000


class TooMuch(InputError):
    """A limit on files was passed, so no more are read."""
