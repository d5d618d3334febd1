"""A TCP proxy on loopback: the network between one host and a server, and the ways in which that fails."""

import contextlib
import socket
import threading


class Proxy:
    def __init__(self, port):
        self.target = port
        self.connections = 0
        self.round_trips = 0  # Times that a reply followed a request. TCP's own handshake is not counted.
        self.refusing = False
        self.lose_reply_to = None  # Bytes: the next request that holds them arrives, but its connection is then cut.
        self.stall_at = None  # Bytes: the next request that holds them freezes the proxy before it arrives.
        self.rewrite = (b"", b"")  # What to replace in each reply, and with what.
        self._flowing = threading.Event()
        self._flowing.set()
        self._links = set()
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
        self.cut()
        self.thaw()

    def url(self, direct):
        """The server's URL, by way of this proxy."""
        return direct.replace(f":{self.target}", f":{self.port}")

    def cut(self):
        """Drop the open connections. New ones still work, unless `refusing` is set."""
        for link in list(self._links):
            link.hang_up()

    def freeze(self):
        """Hold all traffic back without a word, as a partition does."""
        self._flowing.clear()

    def thaw(self):
        self._flowing.set()

    def strand(self):
        """Swallow all traffic on the open connections, as a firewall that forgot them does. New ones still work."""
        for link in list(self._links):
            link.stranded = True

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                threading.Thread(target=self._serve, args=[client], daemon=True).start()

    def _serve(self, client):
        self.connections += 1
        with client, contextlib.suppress(OSError):
            if self.refusing:
                return
            with socket.create_connection(("127.0.0.1", self.target)) as server:
                link = _Link(client, server)
                self._links.add(link)
                replies = threading.Thread(target=self._carry_replies, args=[link], daemon=True)
                replies.start()
                self._carry_requests(link)
                replies.join()
                self._links.discard(link)

    def _carry_requests(self, link):
        with contextlib.suppress(OSError):
            while data := link.client.recv(65536):
                if self.lose_reply_to and self.lose_reply_to in data:
                    self.lose_reply_to, link.doomed = None, True
                elif self.stall_at and self.stall_at in data:
                    self.freeze()
                    self.stall_at = None
                self._flowing.wait()
                link.asked = True
                if not link.stranded:
                    link.server.sendall(data)
        with contextlib.suppress(OSError):
            link.server.shutdown(socket.SHUT_WR)

    def _carry_replies(self, link):
        with contextlib.suppress(OSError):
            while (data := link.server.recv(65536)) and not link.doomed:
                self._flowing.wait()
                self.round_trips += link.asked
                link.asked = False
                if not link.stranded:
                    link.client.sendall(data.replace(*self.rewrite))
        link.hang_up()


class SentinelProxy(Proxy):
    """In front of the primary of a `SentinelGroup`. Its URL leads to a Sentinel that seems to name this proxy."""

    def __init__(self, group):
        super().__init__(group.port)
        self._addresses = ",".join(group.addresses)
        self._sentinel = Proxy(group.sentinels[0].port)
        self._sentinel.rewrite = tuple(f"${len(str(port))}\r\n{port}\r\n".encode() for port in (self.target, self.port))

    def __enter__(self):
        self._sentinel.__enter__()
        return super().__enter__()

    def __exit__(self, *_):
        self._sentinel.__exit__()
        super().__exit__()

    def url(self, direct):
        return direct.replace(self._addresses, f"127.0.0.1:{self._sentinel.port}")


class _Link:
    def __init__(self, client, server):
        self.client, self.server = client, server
        self.asked = True  # A server may speak first, and the client waits for that too.
        self.doomed = self.stranded = False
        for end in (client, server):
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def hang_up(self):
        for end in (self.client, self.server):
            with contextlib.suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
