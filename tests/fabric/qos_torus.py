"""A small torus for torus-2QoS, the one engine in OpenSM that gives a color several lanes."""

SIZE = 5
STEPS = {1: (1, 0, 2), 2: (-1, 0, 1), 3: (0, 1, 4), 4: (0, -1, 3)}  # port: dx, dy, the far port
HOSTS = {(0, 0): "sm1", (1, 0): "sm2", (2, 2): "observer", (3, 4): "node001"}


def _guid(x: int, y: int) -> str:
    return hex(0x200000 + 16 * x + y)


def torus() -> str:
    """In ibnetdiscover's format, with switches s00 to s44 and hosts on their port 5."""
    lines = []
    for x in range(SIZE):
        for y in range(SIZE):
            lines += [f"switchguid={_guid(x, y)}", f'Switch\t5 "s{x}{y}"']
            lines += [f'[{port}]\t"s{(x + dx) % SIZE}{(y + dy) % SIZE}"[{far}]'
                      for port, (dx, dy, far) in STEPS.items()]
            lines += [f'[5]\t"{HOSTS[x, y]}"[1]', ""] if (x, y) in HOSTS else [""]
    for number, ((x, y), host) in enumerate(HOSTS.items()):
        lines += [f"caguid={0x100000 + 16 * number:#x}", f'Ca\t1 "{host}"',
                  f'[1]\t"s{x}{y}"[5]', ""]
    return "\n".join(lines) + "\n"


def torus_conf() -> str:
    origin = _guid(0, 0)
    return (f"torus {SIZE} {SIZE} 1\nxp_link {origin} {_guid(1, 0)}\n"
            f"yp_link {origin} {_guid(0, 1)}\n")
