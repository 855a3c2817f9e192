"""The service under a bounded load on loopback, against endpoints that only parse the same body.

    python -m benchmarks.service [throughput] [workers] [memory]

The data is generated. Each connection has one request in flight. Servers take turns in short
rounds, so that a busy machine slows all alike. Needs Linux, for a server's time and memory.
"""

import json
import os
import selectors
import socket
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import cycle
from pathlib import Path
from typing import NamedTuple

from fastapi import FastAPI, Request, Response
from starlette.types import Receive, Scope, Send

import evenrank as er
from evenrank.datasets import Marketplace
from evenrank.serve import server
from evenrank.serve.access import TOKEN_VARIABLE
from evenrank.serve.gate import read_request

CANDIDATES = 200
CONNECTIONS = 32
ROUNDS = 7
REQUESTS_PER_ROUND = {CONNECTIONS: 3_000, 1: 1_000}
MEMORY_STEPS, REQUESTS_PER_STEP = 10, 10_000
LEAST_RATIO = 0.75
LEAST_GAIN_OF_TWO_WORKERS = 1.6
MOST_GROWTH_MB = 5.0


class Endpoint(NamedTuple):
    """A path of a running server."""

    pid: int
    port: int
    path: str = "/rerank"

    def cpu_seconds(self) -> float:
        """The processor time of the server's event loops."""
        workers = Path(f"/proc/{self.pid}/task/{self.pid}/children").read_text().split()
        times = (Path(f"/proc/{pid}/schedstat").read_text() for pid in [self.pid, *workers])
        return sum(int(each.split()[0]) for each in times) / 1e9

    def megabytes(self) -> float:
        """The server's resident memory."""
        pages = int(Path(f"/proc/{self.pid}/statm").read_text().split()[1])
        return pages * os.sysconf("SC_PAGE_SIZE") / 1e6

    def metric(self, series: str) -> float:
        """One sample of `/metrics`."""
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(f"http://127.0.0.1:{self.port}/metrics") as page:
            lines = page.read().decode().splitlines()
        return next(float(line.split()[-1]) for line in lines if line.startswith(series))


class Run(NamedTuple):
    """One round of load."""

    per_second: float
    busy: float
    """The cores that the server kept computing: near 1 for each worker that is saturated."""
    failed: int


def serve_parsers() -> None:
    """The baselines, on the service's own server: a FastAPI route, and one with no framework."""
    app = FastAPI(openapi_url=None)

    @app.post("/parse")
    async def parse(request: Request) -> Response:
        await read_request(dict(request.scope["headers"]), request.receive, 1_000_000)
        return Response(b"{}", media_type="application/json")

    async def gate(scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("path") != "/bare":
            await app(scope, receive, send)
            return
        await read_request(dict(scope["headers"]), receive, 1_000_000)
        await Response(b"{}", media_type="application/json")(scope, receive, send)

    with server.listen("127.0.0.1", 0) as listener:
        print(server.url(listener), file=sys.stderr, flush=True)
        server.run(gate, listener)


@contextmanager
def started(*arguments: object) -> Iterator[Endpoint]:
    """Run a Python program whose first line ends with its address."""
    environment = {name: text for name, text in os.environ.items() if name != TOKEN_VARIABLE}
    command = [sys.executable, *map(str, arguments)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=environment) as process:
        try:
            line = process.stderr.readline() if process.stderr else ""
            if "http://" not in line:
                raise RuntimeError(f"The server did not start: {line}")
            yield Endpoint(process.pid, int(line.rpartition(":")[2]))
        finally:
            process.terminate()


def load(endpoint: Endpoint, bodies: list[bytes], connections: int, count: int) -> Run:
    """Send `count` requests over bare sockets, which costs far less than answering them."""
    head = (
        f"POST {endpoint.path} HTTP/1.1\r\nHost: 127.0.0.1\r\n"
        "Content-Type: application/json\r\nContent-Length: %d\r\n\r\n"
    ).encode()
    requests = cycle([head % len(body) + body for body in bodies])
    with ExitStack() as stack:
        selector = stack.enter_context(selectors.DefaultSelector())
        links = [socket.create_connection(("127.0.0.1", endpoint.port)) for _ in range(connections)]
        start, cpu = time.perf_counter(), endpoint.cpu_seconds()
        for link in map(stack.enter_context, links):
            selector.register(link, selectors.EVENT_READ, (link, bytearray()))
            link.sendall(next(requests))
        answered = failed = 0
        while answered < count:
            if not (ready := selector.select(30)):
                raise TimeoutError("The server stopped answering.")
            for key, _ in ready:
                link, answer = key.data
                if not (part := link.recv(1 << 16)):
                    raise ConnectionError("The server dropped a connection.")
                answer += part
                if answer.endswith((b"}", b"Internal Server Error")):
                    answered, failed = answered + 1, failed + (answer[9:12] != b"200")
                    answer.clear()
                    if answered + connections <= count:
                        link.sendall(next(requests))
        seconds = time.perf_counter() - start
        return Run(count / seconds, (endpoint.cpu_seconds() - cpu) / seconds, failed)


def compare(endpoints: dict[str, Endpoint], bodies: list[bytes], connections: int) -> list[str]:
    """Print each endpoint's throughput against the first's, and give the goals missed."""
    runs: dict[str, list[Run]] = {name: [] for name in endpoints}
    for _ in range(ROUNDS):
        for name, endpoint in endpoints.items():
            runs[name].append(load(endpoint, bodies, connections, REQUESTS_PER_ROUND[connections]))
    print(f"\n{connections} at a time, the median of {ROUNDS} rounds\n")
    print(
        "| endpoint | requests a second | against parsing only | server busy |\n|---|---|---|---|"
    )
    missed, baseline = [], next(iter(runs.values()))
    for name, own in runs.items():
        pairs = zip(own, baseline, strict=True)
        ratio = statistics.median(run.per_second / other.per_second for run, other in pairs)
        rate, busy, _ = map(statistics.median, zip(*own, strict=True))
        print(f"| {name} | {rate:,.0f} | {ratio:.0%} | {busy:.0%} |")
        if any(run.failed for run in own):
            missed.append(f"{name}: requests failed")
        if endpoints[name].path == "/rerank" and "--log" not in name and ratio < LEAST_RATIO:
            missed.append(f"{name}: {ratio:.0%} of parsing only, under {LEAST_RATIO:.0%}")
    return missed


def scale(one: Endpoint, two: Endpoint, bodies: list[bytes]) -> list[str]:
    """Print what a second worker adds. The load takes part of a core, so give it by core too."""
    count = 4 * REQUESTS_PER_ROUND[CONNECTIONS]
    rounds = [[load(each, bodies, 2 * CONNECTIONS, count) for each in (one, two)] for _ in range(5)]
    gain = statistics.median(b.per_second / a.per_second for a, b in rounds)
    by_core = statistics.median(
        2 * (b.per_second / b.busy) / (a.per_second / a.busy) for a, b in rounds
    )
    print("\n| workers | requests a second | cores busy |\n|---|---|---|")
    for workers, runs in enumerate(zip(*rounds, strict=True), 1):
        rate, busy, _ = map(statistics.median, zip(*runs, strict=True))
        print(f"| {workers} | {rate:,.0f} | {busy:.2f} |")
    print(f"Two serve {gain:.2f} times as many; {by_core:.2f} times if each had a whole core.")
    goals = {
        "requests failed with workers": any(run.failed for both in rounds for run in both),
        f"two workers serve {gain:.2f} times as many": gain < LEAST_GAIN_OF_TWO_WORKERS,
    }
    return [goal for goal, is_missed in goals.items() if is_missed]


def endure(
    endpoint: Endpoint, bodies: list[bytes], path: Path, policies: list[er.Reranker]
) -> list[str]:
    """Print memory over a long run in which the policy is replaced at every step."""
    loaded = f'evenrank_policy_reloads_total{{outcome="loaded",policy="{path.stem}"}}'
    turns, sizes, failed = cycle(policies), [], 0
    for _ in range(len(policies) + MEMORY_STEPS):
        next(turns).save(path)
        failed += load(endpoint, bodies, CONNECTIONS, REQUESTS_PER_STEP).failed
        sizes.append(endpoint.megabytes())
    sizes = sizes[len(policies) - 1 :]  # Each method's first use loads its kernels.
    growth, swaps = max(sizes) - sizes[0], endpoint.metric(loaded)
    print(f"\nMB over {MEMORY_STEPS * REQUESTS_PER_STEP:,} requests:", *(f"{s:.1f}" for s in sizes))
    print(f"Growth: {growth:.1f} MB. Policy swaps under load: {swaps:.0f}. Failed: {failed}.")
    goals = {
        "requests failed across a swap": failed,
        "the policy was never swapped": not swaps,
        f"memory grew by {growth:.1f} MB": growth > MOST_GROWTH_MB,
    }
    return [goal for goal, is_missed in goals.items() if is_missed]


def main(parts: list[str]) -> int:
    """Print the figures; the status is 1 if a goal was missed."""
    market = Marketplace(n_users=1_000, n_items=5_000, candidates_per_user=CANDIDATES)
    by_user = market.candidates.group_by("user_id", maintain_order=True).agg("item_id", "score")
    bodies = [
        json.dumps({"user_id": user, "item_ids": items, "scores": scores, "k": 10}).encode()
        for user, items, scores in by_user.rows()
    ]
    policies = {
        type(method).__name__: er.Reranker(
            market.items, protect={"seller_size": "small"}, history=market.ratings, method=method
        ).fit(market.candidates)
        for method in (er.Boost(), er.OFAiR(), er.Targets(share=0.4))
    }
    size = statistics.mean(map(len, bodies))
    print(f"{CANDIDATES} generated candidates a request, {size:,.0f} bytes; lists of 10.")
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:

        def serving(name: str, *options: object) -> Endpoint:
            policies[name].save(path := Path(folder, name))
            command = "-m", "evenrank", "serve", path, "--port", 0, "--poll", 0.2, *options
            return stack.enter_context(started(*command))

        missed = []
        if "throughput" in parts:
            parsers = stack.enter_context(started(__file__, "--parsers"))
            endpoints = {
                "parsing only": parsers._replace(path="/parse"),
                "parsing only, with no framework": parsers._replace(path="/bare"),
                **{name: serving(name) for name in policies},
                "Targets, with --log": serving("Targets", "--log", Path(folder, "shown.jsonl")),
            }
            missed += compare(endpoints, bodies, CONNECTIONS) + compare(endpoints, bodies, 1)
        if "workers" in parts:
            missed += scale(serving("Targets"), serving("Targets", "--workers", 2), bodies)
        if "memory" in parts:
            missed += endure(serving("OFAiR"), bodies, Path(folder, "OFAiR"), [*policies.values()])
    for goal in missed:
        print(f"Missed: {goal}")
    return int(bool(missed))


if __name__ == "__main__":
    if sys.argv[1:] == ["--parsers"]:
        serve_parsers()
    else:
        sys.exit(main(sys.argv[1:] or ["throughput", "workers", "memory"]))
