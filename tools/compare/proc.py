"""What the kernel knows about a process and about this machine."""

import os
import platform
import re
import time
from pathlib import Path


def cpu_seconds(pid: int) -> float:
    """Includes threads that have ended. The clock's id is what clock_getcpuclockid gives."""
    return time.clock_gettime(~pid << 3 | 2)


def name(pid: int) -> str:
    return Path(f"/proc/{pid}/comm").read_text().strip()


def peak_bytes(pid: int) -> int:
    """Peak resident memory. Shared memory is split among its users; libraries count whole."""
    text = Path(f"/proc/{pid}/status").read_text() + Path(f"/proc/{pid}/smaps_rollup").read_text()
    kib = {key: int(value) for key, value in re.findall(r"^(\w+):\s+(\d+) kB", text, re.MULTILINE)}
    return 1024 * (kib["VmHWM"] - kib["RssShmem"] + kib["Pss_Shmem"])


def machine() -> str:
    text = Path("/proc/cpuinfo").read_text()
    model = re.search(r"^model name\s*: (.*)", text, re.MULTILINE)
    vectors = "AVX-512" if " avx512f" in text else "AVX2" if " avx2" in text else "SSE"
    return (
        f"{model[1] if model else platform.machine()}, {vectors}, "
        f"{len(os.sched_getaffinity(0))} cores, Linux {platform.release().partition('-')[0]}"
    )
