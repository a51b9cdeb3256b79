"""Sizes that the format fixes, and limits past which input is refused. docs/limits.md lists them for users."""

from dataclasses import dataclass

KIB = 1 << 10
MIB = 1 << 20

# Part of the stored format: changing either would stop new versions from sharing chunks with old ones.
PAYLOAD_MIN = 64 * KIB
CHUNK_MAX = 4 * MIB

BATCH_BYTES = 24 * MIB
BATCH_CHUNKS = 256
REQUEST_HASHES = 10_000
HAVE_VERSIONS = 32
DIRECT_SECONDS = 300  # how long a presigned address works
REQUEST_BYTES = 32 * MIB
URL_BYTES = 32 * KIB  # the longest query is 24 kB once it is percent-encoded
UPLOADED_FILE_BYTES = 2048 * MIB  # protobuf's own limit for a file with no external data
VERSION_CHUNKS = 250_000
LISTING_BYTES = REQUEST_BYTES - MIB  # a version's recipes, tags and message travel in one request
SKELETON_BYTES = 512 * MIB
TEXT_MODEL_BYTES = 128 * MIB
COMPARED_TEXT_BYTES = 32 * MIB
COMPARED_LINES = 1_000_000
LISTED_FILE_CHANGES = 100_000  # keys or lines of one attachment
FILES_PER_VERSION = 20_000
PATH_BYTES = 1024

NAME_CHARS = 128
KEY_BYTES = 250
TAG_VALUE_BYTES = 2000  # with its key, it must fit one entry of a PostgreSQL index
MESSAGE_CHARS = 10_000
OWNER_CHARS = 200
CARD_CHARS = 200_000

INDEXED_NAME_CHARS = 512
INDEXED_TEXT_CHARS = 16_384
INDEXED_METADATA = 1000

QUERY_CHARS = 2000
QUERY_TERMS = 50
QUERY_DEPTH = 8
PAGE_SIZE = 1000


@dataclass(eq=False)
class PartLimit:
    """The maximum number of one kind of part, such as nodes, over all the graphs of a version."""

    most: int
    what: str


NODES = PartLimit(1_000_000, "nodes, counting those in subgraphs and functions")
TENSORS = PartLimit(500_000, "tensors")
ATTRIBUTES = PartLimit(2_000_000, "attributes")
CONNECTIONS = PartLimit(5_000_000, "inputs and outputs of nodes and functions")
VALUE_INFOS = PartLimit(1_000_000, "graph inputs, graph outputs and value infos")
BODIES = PartLimit(100_000, "graphs, subgraphs and functions")
OTHER_PARTS = PartLimit(10_000_000, "types, dimensions, metadata entries and other small parts")
EXPANSION = PartLimit(250_000, "nodes added by inlining its functions")
LISTED_RELATIVES = 100
"""The most ancestors, and the most children, that a shown version lists."""
