"""Sizes that the format fixes, and limits past which input is refused. docs/limits.md lists them for users."""

KIB = 1 << 10
MIB = 1 << 20

# Part of the stored format: changing either would stop new versions from sharing chunks with old ones.
PAYLOAD_MIN = 64 * KIB
CHUNK_MAX = 4 * MIB

BATCH_BYTES = 24 * MIB
BATCH_CHUNKS = 256
REQUEST_BYTES = 32 * MIB
UPLOADED_FILE_BYTES = 2048 * MIB  # protobuf's own limit for a file with no external data
VERSION_CHUNKS = 250_000
SKELETON_BYTES = 512 * MIB
TEXT_MODEL_BYTES = 128 * MIB
COMPARED_JSON_BYTES = 32 * MIB
FILES_PER_VERSION = 20_000
PATH_BYTES = 1024

NAME_CHARS = 128
KEY_BYTES = 250
TAG_VALUE_BYTES = 2000  # with its key, it must fit one entry of a PostgreSQL index
MESSAGE_CHARS = 10_000

INDEXED_NAME_CHARS = 512
INDEXED_TEXT_CHARS = 16_384
INDEXED_METADATA = 1000

QUERY_CHARS = 2000
QUERY_TERMS = 50
QUERY_DEPTH = 8
PAGE_SIZE = 1000
