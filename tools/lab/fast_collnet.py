"""The fast-links rows for the plugin's CollNet with no GPU, beside the line rate."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from statistics import median

from tools.lab.collnet_driver import SLOTS
from tools.lab.fast_rows import LOSSLESS, Result, Row, Venue, reducers_note
from tools.lab.process import Rank, do, succeed
from tools.lab.programs import PLUGIN
from tools.lab.testbed import Testbed

_PAYLOAD = 0.98  # Of a link's bits. The rest are headers.
_LEAST_SHARE = 0.5  # Of the data, through reducers. With less the row measures something else.


def _start_group(lab: Testbed, row: Row, slot_bytes: int, env: Mapping[str, str]) -> list[Rank]:
    hosts = lab.add_hosts(row.ranks, row.link)
    lab.add_reducers(row.reducers, row.link)
    lab.sidecar()  # Node 0 leases the reducers through it.
    command = [sys.executable, "-B", "-m", "tools.lab.collnet_driver", str(lab.locate(PLUGIN))]
    nodes = [
        lab.rank(index, row.ranks, {"NCCL_COLLNET_ENABLE": "1", **env}, host, command=command)
        for index, host in enumerate(hosts)
    ]
    handles = [answer["handle"] for answer in do(nodes, "listen")]
    for index, node in enumerate(nodes):
        node.tell("join", handles=handles, rank=index, staging_bytes=2 * SLOTS * slot_bytes)
    succeed(nodes)
    return nodes


def _seconds(nodes: Sequence[Rank], size: int, call_bytes: int) -> float:
    answers = do(nodes, "stream", size=size, call_bytes=call_bytes)
    return max(float(answer["seconds"]) for answer in answers)


def measure(venue: Venue, rows: Sequence[Row]) -> Iterator[Result]:
    """The rows differ only in the size of their calls."""
    size, rounds = venue.size, venue.options.batches
    slot_bytes = max(row.call_bytes for row in rows)
    with ExitStack() as stack:
        lab = stack.enter_context(venue.new_testbed())
        groups = [_start_group(lab, rows[0], slot_bytes, {})]
        if venue.options.compress:  # With reducers of its own. The two groups take turns.
            twin = stack.enter_context(venue.new_testbed())
            groups.append(_start_group(twin, rows[0], slot_bytes, LOSSLESS))
        for row in rows:
            for nodes in groups:
                _seconds(nodes, size, row.call_bytes)
            before = lab.bytes_to_reducers()
            turns = [[_seconds(g, size, row.call_bytes) for g in groups] for _ in range(rounds)]
            seconds, *compressed = map(median, zip(*turns, strict=True))
            share = (lab.bytes_to_reducers() - before) / (rounds * row.ranks * size)
            yield Result(
                seconds,
                venue.predict(row, row.call_bytes),
                peer="line rate",
                peer_seconds=8 * size / (_PAYLOAD * row.bits),
                on_seconds=compressed[0] if compressed else 0,
                off_seconds=seconds,
                notes=reducers_note(row, share),
                failure="" if share >= _LEAST_SHARE else "the reducers did not carry the data",
            )
