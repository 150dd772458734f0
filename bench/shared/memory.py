"""Watches the resident memory of a process and all its descendants."""

from pathlib import Path

PROC = Path("/proc")


def status(pid: int) -> dict[str, int]:
    """The parent, and the memory figures in KiB. Empty once the process has gone."""
    try:
        lines = (PROC / str(pid) / "status").read_text(errors="replace").splitlines()
    except OSError:
        return {}
    rows = [line.split() for line in lines if line.startswith(("PPid:", "VmRSS:", "VmHWM:"))]
    return {row[0].rstrip(":"): int(row[1]) for row in rows}


class TreeMemory:
    """Pages that processes share count once for each, so the sum errs on the high side."""

    def __init__(self, root: int) -> None:
        self.root = root
        self.parents: dict[int, int] = {}

    def processes(self) -> list[int]:
        # Only new processes are looked at, since this runs on the cores that are being timed.
        alive = (int(entry.name) for entry in PROC.iterdir() if entry.name.isdigit())
        self.parents = {
            pid: self.parents[pid] if pid in self.parents else status(pid).get("PPid", 0) for pid in alive
        }
        tree = [self.root]
        for ancestor in tree:
            tree.extend(pid for pid, parent in self.parents.items() if parent == ancestor)
        return tree

    def sample_bytes(self) -> int:
        """The sum now, or one process's own peak if that is more, which catches a spike between samples."""
        figures = [status(pid) for pid in self.processes()]
        now = sum(figure.get("VmRSS", 0) for figure in figures)
        return 1024 * max(now, *(figure.get("VmHWM", 0) for figure in figures))
