"""Relays a loopback port and delays each request, as a distant S3 would: PORT UPSTREAM_PORT MILLISECONDS."""

import asyncio
import sys
from contextlib import suppress

_METHODS = (b"GET /", b"PUT /", b"POST /", b"HEAD /", b"DELETE /")


async def _pump(reader: asyncio.StreamReader, writer: asyncio.StreamWriter, delay: float) -> None:
    with suppress(ConnectionError):
        while data := await reader.read(1 << 20):
            if delay and data.startswith(_METHODS):
                await asyncio.sleep(delay)
            writer.write(data)
            await writer.drain()
    writer.close()


async def main(port: int, upstream: int, milliseconds: int) -> None:
    async def relay(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        upstream_reader, upstream_writer = await asyncio.open_connection("127.0.0.1", upstream, limit=1 << 20)
        await asyncio.gather(_pump(reader, upstream_writer, milliseconds / 1000), _pump(upstream_reader, writer, 0))

    await (await asyncio.start_server(relay, "127.0.0.1", port, limit=1 << 20)).serve_forever()


if __name__ == "__main__":
    asyncio.run(main(*map(int, sys.argv[1:])))
