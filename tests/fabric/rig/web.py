"""HTTP calls to what a test has started."""

import http.client
import ssl
import urllib.error
import urllib.request
from typing import Optional

# Python cannot pin a key. The tests of access check, with curl, what members show.
_UNVERIFIED = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
_UNVERIFIED.check_hostname, _UNVERIFIED.verify_mode = False, ssl.CERT_NONE
_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}),
                                      urllib.request.HTTPSHandler(context=_UNVERIFIED))


def request(method: str, url: str, body: Optional[str] = None, token: str = "",
            timeout: float = 30) -> tuple[int, str]:
    """The status and the body; status 0 if no answer came. A token goes over HTTPS."""
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    url = url.replace("http://", "https://", 1) if token else url
    data = None if body is None else body.encode()
    try:
        try:
            reply = _DIRECT.open(urllib.request.Request(url, data, headers, method=method),
                                 timeout=timeout)
        except urllib.error.HTTPError as refusal:
            reply = refusal
        with reply:
            return reply.status, reply.read().decode()
    except (OSError, http.client.HTTPException):
        return 0, ""
