"""How one chunk crosses the network, in each direction."""

from modelyard.client.transport import Transport


def send(http: Transport, session_path: str, digest: str, data: bytes) -> int:
    """Gives the number of bytes that were sent."""
    http.send("PUT", f"{session_path}/chunks/{digest}", body=data, repeatable=True)
    return len(data)


def fetch(http: Transport, version_path: str, digest: str) -> bytes:
    return http.send("GET", f"{version_path}/chunks/{digest}").data
