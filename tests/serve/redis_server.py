"""A Redis server of a test's own on 127.0.0.1, and a faulty network in front of it."""

import select
import shutil
import socket
import subprocess
import threading
from contextlib import suppress

import numpy as np
import pytest
from serve.running import wait_for

redis = pytest.importorskip("redis")

PASSWORD = "a-password-for-this-test"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


class Redis:
    """It keeps nothing when it stops."""

    def __init__(self, folder, *options):
        if not shutil.which("redis-server"):
            pytest.skip("redis-server is not installed")
        self.port = free_port()
        self.folder = folder
        self.options = ["--bind", "127.0.0.1", "--port", str(self.port), *options]
        self.url = f"redis://:{PASSWORD}@127.0.0.1:{self.port}"
        self.client = redis.Redis.from_url(self.url)

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()

    def start(self):
        command = ["redis-server", *self.options, "--requirepass", PASSWORD, "--save", ""]
        with (log := self.folder / "redis.log").open("w") as out:
            self.process = subprocess.Popen(command, cwd=self.folder, stdout=out)
        wait_for(lambda: "Ready to accept" in log.read_text() or self.process.poll() is not None)
        assert self.process.poll() is None, log.read_text()

    def stop(self):
        self.process.kill()
        self.process.wait()

    def lists(self):
        """How many the one pacer's total and its changes stand for, with each change once."""
        for key in self.client.keys("*:total"):
            changes = key.removesuffix(b"total") + b"changes"
            total, listed = self.client.pipeline().get(key).lrange(changes, 0, -1).execute()
            return np.frombuffer(total)[0] + sum(np.frombuffer(each)[2] for each in set(listed))
        return 0

    def writes(self):
        return self.client.info("persistence")["rdb_changes_since_last_save"]


class Proxy:
    """Passes bytes on to a server. `before_reply` may delay a reply, or give True to lose it."""

    def __init__(self, server, before_reply):
        self.server = server
        self.before_reply = before_reply
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"redis://:{PASSWORD}@127.0.0.1:{self.listener.getsockname()[1]}"

    def __enter__(self):
        threading.Thread(target=self.accept, daemon=True).start()
        return self

    def __exit__(self, *_):
        with suppress(OSError):
            self.listener.shutdown(socket.SHUT_RDWR)
        self.listener.close()

    def accept(self):
        with suppress(OSError):
            while caller := self.listener.accept()[0]:
                threading.Thread(target=self.relay, args=[caller], daemon=True).start()

    def relay(self, caller):
        address = "127.0.0.1", self.server.port
        with suppress(OSError), caller, socket.create_connection(address) as server:
            sent = b""
            while True:
                [source, *_] = select.select([caller, server], [], [])[0]
                if not (received := source.recv(1 << 16)):
                    return
                if source is caller:
                    sent = received
                    server.sendall(received)
                elif self.before_reply(sent):
                    return
                else:
                    caller.sendall(received)
