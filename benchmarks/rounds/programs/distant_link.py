"""A link with a delay and a rate, as a proxy on loopback. Usage: distant_link.py PORT TO-PORT ROUND-TRIP BYTES-A-SECOND

A new connection costs a round trip. TCP's slow start and lost packets are not imitated.
"""

import asyncio
import sys
import time
from contextlib import suppress

import uvloop

PORT, TO_PORT, ROUND_TRIP, RATE = int(sys.argv[1]), int(sys.argv[2]), float(sys.argv[3]), float(sys.argv[4])
BURST_SECONDS = 0.02
free_at = {"up": 0.0, "down": 0.0}


async def carry(way, reader, writer):
    in_flight = asyncio.Queue()

    async def deliver():
        while True:
            due, data = await in_flight.get()
            if (early := due - time.monotonic()) > 0:
                await asyncio.sleep(early)
            if not data:
                return writer.close()
            writer.write(data)
            await writer.drain()

    delivering, data = asyncio.create_task(deliver()), b"."
    while data and not delivering.done():
        data = await reader.read(1 << 20)
        free_at[way] = max(free_at[way], time.monotonic()) + len(data) / RATE
        in_flight.put_nowait((free_at[way] + ROUND_TRIP / 2, data))
        if (ahead := free_at[way] - time.monotonic() - BURST_SECONDS) > 0:
            await asyncio.sleep(ahead)
    await delivering


async def connect(reader, writer):
    await asyncio.sleep(ROUND_TRIP)
    with suppress(OSError, RuntimeError):  # One end has gone.
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", TO_PORT, limit=1 << 20)
        await asyncio.gather(carry("up", reader, far_writer), carry("down", far_reader, writer))


async def main():
    await (await asyncio.start_server(connect, "127.0.0.1", PORT, limit=1 << 20)).serve_forever()


uvloop.run(main())
