"""Turns timings into Markdown tables and a chart.

Timings are nested dictionaries: section ("Python", "Lua", "Start-up"), then row name, then contender.
"""

from dataclasses import dataclass
from html import escape
from math import log2
from statistics import geometric_mean

from rows import ROWS

KINDS = {row.name: row.kind for row in ROWS}
CALLING = "Python, functions that call others"
PEERS = {
    "Python": ("ctypes", "cffi"),
    CALLING: ("ctypes", "cffi"),
    "as_ctypes": ("C loop",),
    "Lua": ("LuaJIT -joff",),
    "Start-up": ("ctypes", "cffi", "gcc"),
    "Helper": ("pool",),
}


def speed_ups(rows, ours, peers):
    """For each row that has both, how many times faster `ours` is than the fastest of the peers."""
    return {
        name: min(theirs) / times[ours]
        for name, times in rows.items()
        if ours in times and (theirs := [times[peer] for peer in peers if peer in times])
    }


@dataclass(frozen=True)
class Target:
    """`ours` is to be at least `goal` times as fast as the peers, on the mean or the worst of the rows."""

    section: str
    ours: str
    peers: tuple[str, ...]
    rows: str  # kinds, a row's name, or "any"
    goal: float
    by_worst: bool = False

    def covers(self, name):
        return self.rows in ("any", name) or KINDS.get(name) in self.rows.split(", ")

    def verdict(self, timings):
        ratios = speed_ups(timings.get(self.section, {}), self.ours, self.peers)
        ratios = {name: r for name, r in ratios.items() if self.covers(name)}
        if not ratios:
            return None
        worst = min(ratios, key=ratios.get)
        ratio = ratios[worst] if self.by_worst else geometric_mean(ratios.values())
        if self.goal >= 1:
            goal, measured = f"{self.goal:g}x as fast", f"{ratio:.2f}x"
        else:
            goal, measured = f"within {1 / self.goal:.2g}x", f"{1 / ratio:.2f}x"
        met = "met" if ratio >= self.goal else "**missed**"
        subject = f"{self.section}, {self.ours}"
        return [
            subject,
            f"worst of {self.rows}" if self.by_worst else self.rows,
            ", ".join(self.peers),
            goal,
            measured,
            met,
            worst if len(ratios) > 1 else "",
        ]


OTHERS = "memory, operation"
TARGETS = [
    Target("Python", "callbridge", PEERS["Python"], "call", 5),
    Target(CALLING, "callbridge", PEERS["Python"], "call", 3),
    Target(CALLING, "callbridge", ("glue",), "call", 1 / 1.1),
    Target("Python", "callbridge", PEERS["Python"], "value", 3),
    Target("Python", "callbridge", PEERS["Python"], OTHERS, 2),
    Target("Python", "callbridge", PEERS["Python"], "any", 1, by_worst=True),
    Target("Python", "callbridge", ("ctypes",), "callback", 1.5),
    Target("Python", "callbridge", ("cffi",), "callback on a C thread", 1),
    Target("Python", "callbridge", ("glue",), "map", 1 / 2),
    Target("Python", "cb.ctypes", ("ctypes",), "call", 3),
    Target("Lua", "callbridge", PEERS["Lua"], "call", 2),
    Target("Lua", "callbridge", PEERS["Lua"], OTHERS, 1),
    Target("Lua", "callbridge", PEERS["Lua"], "any", 1 / 2, by_worst=True),
    Target("Lua", "callbridge", ("glue",), "call", 1 / 1.3),
    Target("Lua", "callbridge", ("glue",), "map", 1 / 2),
    Target("Lua", "cb.ffi", ("callbridge",), "call", 1),
    Target("Start-up", "callbridge", ("2 ms",), "import and first call", 1),
    Target("Start-up", "callbridge", ("gcc",), "sqlite3.h and first call", 2),
    Target("Start-up", "callbridge", ("ctypes",), "shell, whole process", 1 / 1.3),
    Target("Helper", "callbridge", ("pool",), "2 integers", 50),
    Target("Helper", "callbridge", ("pool",), "1 KB buffer", 8),
    Target("as_ctypes", "callbridge", ("C loop",), "any", 1 / 1.5, by_worst=True),
]


def duration(nanoseconds):
    for unit, size in ("ms", 1e6), ("µs", 1e3):
        if nanoseconds >= size:
            return f"{nanoseconds / size:.3g} {unit}"
    return f"{nanoseconds:.1f} ns" if nanoseconds < 100 else f"{nanoseconds:.0f} ns"


def table(heading, *rows):
    widths = [max(map(len, column)) for column in zip(heading, *rows, strict=True)]
    lines = [heading, ["-" * width for width in widths], *rows]
    return "".join(f"| {' | '.join(map(str.ljust, line, widths))} |\n" for line in lines)


def timings_table(section, rows):
    columns = list(dict.fromkeys(name for times in rows.values() for name in times))
    ratios = speed_ups(rows, "callbridge", PEERS[section])
    return table(
        [section, *columns, "speed-up"],
        *(
            [name, *(duration(times[c]) if c in times else "" for c in columns)]
            + [f"{ratios[name]:.2f}x" if name in ratios else ""]
            for name, times in rows.items()
        ),
    )


def targets_table(timings, other_modules):
    start_up = {name: {**times, "2 ms": 2e6} for name, times in timings.get("Start-up", {}).items()}
    targets = TARGETS + [
        Target("Lua", "callbridge", (module,), "any", 1, by_worst=True) for module in other_modules
    ]
    verdicts = [target.verdict({**timings, "Start-up": start_up}) for target in targets]
    return table(["Ours", "Rows", "Against", "Target", "Measured", "", "Worst row"], *filter(None, verdicts))


def chart(timings):
    """Each row's speed-up as a bar on a logarithmic scale, with a panel for each language."""
    titles = {
        "Python": "Python: against the faster of ctypes and cffi",
        "Lua": "Lua 5.4: against LuaJIT's interpreter",
    }
    names = [row.name for row in ROWS if row.code or row.name == "numpy array"]
    top, step, doubling = 44, 18, 44
    height = top + step * len(names) + 30
    parts = [f'<rect width="900" height="{height}" fill="white"/>']

    def text(x, y, content, anchor="start"):
        parts.append(f'<text x="{x:.0f}" y="{y}" text-anchor="{anchor}">{escape(content)}</text>')

    for index, name in enumerate(names):
        text(125, top + step * index + 12, name, "end")
    for even, (section, title) in zip((220, 610), titles.items(), strict=True):
        text(even - 2 * doubling, 24, title)
        for power in range(-1, 5):
            x, colour = even + power * doubling, "#ddd" if power else "#333"
            parts.append(f'<path d="M{x} {top - 4}V{height - 28}" stroke="{colour}"/>')
            text(x, height - 12, f"{2**power:g}x", "middle")
        for name, ratio in speed_ups(timings.get(section, {}), "callbridge", PEERS[section]).items():
            if name not in names:
                continue
            y, length = top + step * names.index(name), doubling * max(-2, min(5, log2(ratio)))
            colour = "#2b6cb0" if ratio >= 1 else "#c05621"
            parts.append(f'<path d="M{even} {y + 8}h{length:.0f}" stroke="{colour}" stroke-width="12"/>')
            text(even + max(length, 0) + 4, y + 12, f"{ratio:.1f}x")
    style = 'font-family="sans-serif" font-size="12"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 900 {height}" {style}>'
    return "\n".join([opening, *parts, "</svg>\n"])
