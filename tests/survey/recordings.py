"""Writes perf.data files from the format's description, sharing no code with the product.

Run as a script, it fills a folder with small ones of every kind, as seeds for fuzzing.
"""

import ctypes
import random
import struct
import sys
from pathlib import Path

IP, TID, TIME, ADDR, READ, CALLCHAIN, ID, CPU, PERIOD, STREAM_ID, RAW, BRANCH_STACK = (
    1 << n for n in range(12))
WEIGHT, DATA_SRC, IDENTIFIER = 1 << 14, 1 << 15, 1 << 16
KERNEL, USER = 1, 2
CONTEXT_KERNEL, CONTEXT_USER = 2**64 - 128, 2**64 - 512
FETCH_TYPE, OP_TYPE = 10, 11
PID = 4194000
# The CPUID and the IBS capability word of each generation.
CPUS = {"zen2": ("23,96", 0x3FF), "milan": ("25,1", 0x3FF), "vermeer": ("25,33", 0x3FF),
        "zen4": ("25,17", 0xBFF), "zen5": ("26,2", 0x81BFF), "zen6": ("26,80", 0x9FBFF)}


def words(*values):
    return struct.pack(f"<{len(values)}Q", *values)


def padded(text, unit=8):
    data = text.encode(errors="surrogateescape") + b"\0"
    return data + b"\0" * (-len(data) % unit)


def string(text):
    return struct.pack("<I", len(padded(text, 64))) + padded(text, 64)


def record(kind, body=b"", misc=0):
    return struct.pack("<IHH", kind, misc, 8 + len(body)) + body


def zstd(data):
    library = ctypes.CDLL("libzstd.so.1")
    out = ctypes.create_string_buffer(len(data) + 1024)
    size = library.ZSTD_compress(out, ctypes.c_size_t(len(out)), data, ctypes.c_size_t(len(data)), 1)
    return out.raw[:size]


class Recording:
    """Add events, then records in stored order, then call file() or pipe()."""

    def __init__(self, cpu=None, attr_size=112):
        self.cpu, self.attr_size = cpu, attr_size
        self.events, self.records, self.build_ids = [], [], {}
        self.time = 1000

    def event(self, name="cpu-clock", kind=1, config=0, fields=0, period=1000, config1=0,
              branch_filter=0, read_format=0):
        fields |= IDENTIFIER | IP | TID | TIME
        attr = struct.pack("<II5Q2I3Q", kind, self.attr_size, config, period, fields, read_format,
                           1 << 18, 0, 0, config1, 0, branch_filter)
        self.events.append((name, attr.ljust(self.attr_size, b"\0")[:self.attr_size], fields))
        return self

    def ibs(self, unit="op", **options):
        kind = OP_TYPE if unit == "op" else FETCH_TYPE
        return self.event(f"ibs_{unit}//", kind, fields=RAW | CPU, **options)

    def tick(self, time):
        self.time += 1000
        return self.time if time is None else time

    def side(self, kind, body, misc=USER, pid=PID, time=None):
        cpu = words(0) if self.events[0][2] & CPU else b""
        trailer = struct.pack("<IIQ", pid, pid, self.tick(time)) + cpu + words(100)
        self.records.append(record(kind, body + trailer, misc))

    def mmap(self, path, address, size=0x10000, offset=0, pid=PID, misc=USER, time=None):
        body = struct.pack("<II3Q", pid, pid, address, size, offset) + padded(str(path))
        self.side(1, body, misc, pid, time)

    def kernel(self, address=0xFFFFFFFF81000000):
        self.mmap("[kernel.kallsyms]_text", address, 1 << 24, address, 2**32 - 1, KERNEL)

    def comm(self, name, pid=PID, is_exec=False):
        self.side(3, struct.pack("<II", pid, pid) + padded(name), is_exec << 13, pid)

    def fork(self, pid, tid, parent=PID):
        self.side(7, struct.pack("<4IQ", pid, parent, tid, parent, self.time), 0, parent)

    def lost(self, count):
        self.side(2, words(100, count), 0)

    def round(self):
        self.records.append(record(68))

    def sample(self, ip, event=0, pid=PID, tid=None, time=None, misc=USER, cpu=0, period=1000,
               chain=(), registers=(), branches=(), address=0, weight=0, source=0):
        raw = struct.pack("<I", CPUS[self.cpu or "zen2"][1]) + words(*registers)
        parts = {
            ADDR: words(address), CPU: words(cpu), PERIOD: words(period),
            CALLCHAIN: words(len(chain), *chain), RAW: struct.pack("<I", len(raw)) + raw,
            BRANCH_STACK: words(len(branches), *(word for entry in branches for word in entry)),
            WEIGHT: words(weight), DATA_SRC: words(source)}
        body = struct.pack("<QQIIQ", 100 + event, ip, pid, tid or pid, self.tick(time))
        body += b"".join(part for bit, part in parts.items() if self.events[event][2] & bit)
        self.records.append(record(9, body, misc))

    def op(self, ip, data=0, data2=0, data3=0, linear=0, physical=0, target=0, **options):
        self.sample(ip, registers=(0x60000, ip, data, data2, data3, linear, physical, target), **options)

    def features(self):
        names = struct.pack("<II", len(self.events), self.attr_size) + b"".join(
            attr + struct.pack("<I", 1) + string(name) + words(100 + i)
            for i, (name, attr, _) in enumerate(self.events))
        found = {6: string("x86_64"), 7: struct.pack("<II", 2, 2), 12: names}
        if self.build_ids:
            found[2] = b"".join(record(0, struct.pack("<i20s4x", -1, identity) + padded(str(path), 64), USER)
                                for path, identity in self.build_ids.items())
        if self.cpu:
            cpuid, capabilities = CPUS[self.cpu]
            found[9] = string(f"AuthenticAMD,{cpuid},1")
            found[16] = struct.pack("<I", 2) + b"".join(
                struct.pack("<I", kind) + string(name)
                for kind, name in ((FETCH_TYPE, "ibs_fetch"), (OP_TYPE, "ibs_op")))
            if capabilities & 1 << 11:
                found[31] = struct.pack("<I", 2) + b"".join(
                    struct.pack("<I", 1) + string("zen4_ibs_extensions") + string("1") + string(name)
                    for name in ("ibs_fetch", "ibs_op"))
        return dict(sorted(found.items()))

    def data(self, compression=None):
        data = b"".join(self.records)
        if not compression:
            return data
        packed = zstd(data)
        pieces = [packed[at:at + 301] for at in range(0, len(packed), 301)]
        if compression == 1:
            return b"".join(record(81, piece) for piece in pieces)
        return b"".join(record(83, words(len(piece)) + piece + b"\0" * (-len(piece) % 8))
                        for piece in pieces)

    def file(self, compression=None):
        ids = words(*(100 + i for i in range(len(self.events))))
        attrs = b"".join(attr + words(104 + 8 * i, 8) for i, (_, attr, _) in enumerate(self.events))
        data, features = self.data(compression), self.features()
        start = 104 + len(ids) + len(attrs)
        table, at = b"", start + len(data) + 16 * len(features)
        for section in features.values():
            table += words(at, len(section))
            at += len(section)
        header = b"PERFILE2" + words(104, self.attr_size + 16, 104 + len(ids), len(attrs), start,
                                     len(data), 0, 0, sum(1 << bit for bit in features), 0, 0, 0)
        return header + ids + attrs + data + table + b"".join(features.values())

    def pipe(self, compression=None):
        attrs = b"".join(record(64, attr + words(100 + i)) for i, (_, attr, _) in enumerate(self.events))
        features = b"".join(record(80, words(bit) + body) for bit, body in self.features().items())
        return b"PERFILE2" + words(16) + attrs + features + self.data(compression)


def random_ibs(cpu, count, seed=1):
    """Random registers, but for the bits that mark a sample enabled and valid."""
    generator = random.Random(seed)
    recording = Recording(cpu).ibs("op").ibs("fetch")
    for _ in range(count):
        op, fetch = ([generator.getrandbits(64) for _ in range(size)] for size in (8, 4))
        op[0] |= 3 << 17
        op[3] &= generator.choice([0x3F, 0xFF, 2**64 - 1])
        fetch[0] |= 3 << 48
        recording.sample(0x1000, 0, registers=op)
        recording.sample(0x1000, 1, registers=fetch)
    return recording


def varied():
    """A little of everything."""
    recording = Recording("zen4")
    recording.event(fields=CALLCHAIN | BRANCH_STACK | ADDR | DATA_SRC | WEIGHT | PERIOD, branch_filter=9)
    recording.ibs(config=1 << 16)
    recording.build_ids["/no/such/program"] = bytes(range(20))
    recording.kernel()
    recording.comm("program", is_exec=True)
    recording.mmap("/no/such/program", 0x400000)
    recording.mmap("//anon", 0x404000, 0x1000)
    recording.fork(PID + 1, PID + 1)
    recording.lost(3)
    for i in range(6):
        ip = 0x400100 + 0x1000 * i
        recording.sample(ip, pid=PID + i % 2, chain=(CONTEXT_USER, ip, 0x400200), address=0x7000,
                         branches=[(ip, 0x400000, 1), (0x400010, ip - 8, 2)], weight=9, source=0x142)
        recording.op(ip, 5 << 35, 3, 0x64_00160081, 0x9000, 0x5000, 0x400000, event=1)
        recording.round()
    recording.sample(0xFFFFFFFF81000110, misc=KERNEL)
    return recording


if __name__ == "__main__":
    seeds = [varied().file(), varied().pipe(), varied().file(1), varied().pipe(2),
             *(random_ibs(cpu, 3).file() for cpu in CPUS)]
    for number, seed in enumerate(seeds):
        Path(sys.argv[1], f"seed-{number}").write_bytes(seed)
