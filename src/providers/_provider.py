"""What the providers share: their options, their ways of asking, and the placement that they print.

A provider prints nothing unless it has the whole answer."""

import argparse
import json
import re
import ssl
import subprocess
import sys
import time
import urllib.error
import urllib.parse
import urllib.request
from pathlib import Path
from typing import Any, Callable, Iterable, Iterator, Mapping, NamedTuple, Optional, Sequence

CALL_SECONDS = 60
LARGEST_ANSWER = 256 << 20
MOST_PAGES = 10000
TRIES = 4


class Failure(Exception):
    """Its text is for the administrator."""


class Host(NamedTuple):
    id: str
    name: Optional[str]
    tiers: Sequence[Optional[str]] = ()  # from the leaf upwards
    domain: Optional[str] = None


def warn(text: str) -> None:
    print(f"{Path(sys.argv[0]).name}: {text}", file=sys.stderr)


def read_secret(path: str) -> str:
    if Path(path).stat().st_mode & 0o004:
        raise Failure(f"everybody can read {path}; run: chmod o-r {path}")
    secret = Path(path).read_text("utf-8-sig").strip()
    if not secret or not secret.isprintable():
        raise Failure(f"{path} must hold one line")
    return secret


class NoRedirects(urllib.request.HTTPRedirectHandler):
    """A redirect would take the credentials along."""

    def redirect_request(self, *arguments: Any) -> None:
        return None


class Server:
    def __init__(self, url: str, ca_file: Optional[str]) -> None:
        if not url.startswith("https://"):
            raise Failure(f"the URL must begin with https://, since it is sent a secret: {url}")
        tls = urllib.request.HTTPSHandler(context=ssl.create_default_context(cafile=ca_file))
        self._url, self._opener = url.rstrip("/"), urllib.request.build_opener(tls, NoRedirects)

    def ask(self, path: str, headers: Mapping[str, str], body: Any = None, **query: Any) -> Any:
        """With a body it is a POST. Values of `query` that are None are left out."""
        words = urllib.parse.urlencode({k: v for k, v in query.items() if v is not None})
        request = urllib.request.Request(
            f"{self._url}/{path}{'?' if words else ''}{words}",
            None if body is None else json.dumps(body).encode(),
            {"Accept": "application/json", "Content-Type": "application/json", **headers})
        for left in reversed(range(TRIES)):
            try:
                with self._opener.open(request, timeout=CALL_SECONDS) as answer:
                    return json.loads(answer.read(LARGEST_ANSWER))
            except urllib.error.HTTPError as error:
                pause = error.headers.get("Retry-After", "1")
                if error.code not in (429, 503) or not left:
                    raise Failure(f"{self._url}/{path}: HTTP {error.code}") from None
                time.sleep(min(int(pause), CALL_SECONDS) if pause.isdecimal() else 1)
            except (OSError, ValueError) as error:
                raise Failure(f"{self._url}/{path}: {getattr(error, 'reason', error)}") from None


def pages(ask: Callable[[Optional[str]], Any], token_key: str) -> Iterator[Any]:
    """Follows the token under `token_key` to the last page."""
    seen: set[str] = set()
    token = None
    while True:
        page = ask(token)
        yield page
        token = page.get(token_key)
        if not token:
            return
        if token in seen or len(seen) == MOST_PAGES:
            raise Failure("the pages never end")
        seen.add(token)


def run_client(*words: str, **options: Optional[str]) -> Any:
    """Runs a vendor's client, which finds its own credentials. It prints JSON, or nothing."""
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items() if value]
    try:
        result = subprocess.run([*words, *flags], stdin=subprocess.DEVNULL, capture_output=True,
                                text=True)
    except FileNotFoundError:
        raise Failure(f"this provider needs the program {words[0]}, which is not in PATH") from None
    if result.returncode:
        raise Failure(f"`{' '.join(words)}` failed: {result.stderr.strip()[-1000:]}")
    return json.loads(result.stdout or "{}")


def read_names(path: str) -> dict[str, str]:
    names: dict[str, str] = {}
    try:
        lines = Path(path).read_text("utf-8-sig").splitlines()
    except UnicodeError:
        raise Failure(f"{path} is not UTF-8 text") from None
    for number, line in enumerate(lines, 1):
        words = re.findall(r'[^\s,;"]+', line.partition("#")[0])
        if words and (len(words) != 2 or not all(map(is_name, words)) or words[0].lower() in names):
            raise Failure(f"{path}:{number}: expected an instance's ID, once, and its host's name")
        names.update([(words[0].lower(), words[1])] if words else [])
    return names


def is_name(text: str) -> bool:
    return bool(re.fullmatch(r"[A-Za-z0-9][\w.-]{0,252}", text, re.ASCII))


def as_name(text: str) -> str:
    return re.sub(r"^(?=[._-])", "x", re.sub(r"[^\w.-]", "_", text, flags=re.ASCII))


def choose(hosts: Iterable[Host], names: Optional[Mapping[str, str]]) -> list[Host]:
    """Those that have a usable name, by name."""
    chosen: dict[str, Host] = {}
    for host in hosts:
        name = host.name if names is None else names.get(str(host.id).lower())
        if name and is_name(name) and chosen.get(name, host).id != host.id:
            raise Failure(f"{chosen[name].id} and {host.id} are both named {name}; "
                          "give names=FILE")
        if name and is_name(name):
            chosen[name] = host._replace(name=name)
        elif names is None:
            warn(f"{host.id} is left out, as it has no name that a host can have")
    if missing := sorted(set((names or {}).values()) - chosen.keys()):
        warn(f"the answer has no instance with the ID that names=FILE gives for {len(missing)} "
             f"of its hosts: {' '.join(missing[:10])}")
    return [chosen[name] for name in sorted(chosen)]


def placement(hosts: Sequence[Host]) -> list[str]:
    """Some clouds name a switch only within the one above, but in a placement names are unique."""
    named: dict[tuple[int, tuple[str, ...]], str] = {}
    taken: set[str] = set()
    lines = []
    for host in hosts:
        path = tuple(as_name(tier) for tier in host.tiers if tier)
        places = list(enumerate(path[tier:] for tier in range(len(path))))
        for tier, above in places:
            if (tier, above) not in named:
                name = above[0] if above[0] not in taken else f"{'.'.join(above[::-1])}.{tier}"
                taken.add(named.setdefault((tier, above), name))
        lines.append(f"hosts={host.name} tiers={','.join(named[place] for place in places)} "
                     f"domain={as_name(host.domain or '')}")
    if not named:
        raise Failure(f"none of the {len(hosts)} hosts in the answer has a place in the network")
    return lines


def options_for(summary: Optional[str], over_http: bool = False) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=summary, allow_abbrev=False)
    parser.add_argument("--names", metavar="FILE",
                        help="only these instances, each with its host's name: lines of ID NAME")
    if over_http:
        parser.add_argument("--url", required=True)
        parser.add_argument("--ca-file", metavar="FILE", help="in place of the system's CAs")
    return parser


def provide(parser: argparse.ArgumentParser,
            find: Callable[[argparse.Namespace], Iterable[Host]]) -> None:
    options = parser.parse_args()
    try:
        names = read_names(options.names) if options.names else None
        print("\n".join(placement(choose(find(options), names))))
    except (Failure, OSError) as error:
        warn(str(error))
        sys.exit(1)
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        warn(f"the answer is not of the expected form: {error!r}")
        sys.exit(1)
