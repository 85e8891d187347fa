"""Seeded random programs, in assembly, that always end and print a checksum of their state.

Some lie in writable memory and rewrite themselves: always to the same bytes, but for every few
thousand rounds, so that the change lands in code that has become hot."""

import random

REGISTERS = ["rax", "rbx", "rcx", "rdx", "rsi", "rdi", "r8", "r9", "r10", "r11", "r11", "rcx"]
CONDITIONS = "o no b ae e ne be a s ns l ge le g".split()
FUNCTIONS = 6
LEAVES = 6


class Generator:
    """r12 is the checksum, r13 counts loops, and r14 and r15 are scratch."""

    def __init__(self, seed, rewrites):
        self.rewrites = rewrites
        self.random = random.Random(seed)
        self.lines, self.tables, self.labels = [], [], 0

    def emit(self, *lines):
        self.lines += lines

    def label(self):
        self.labels += 1
        return f".L{self.labels}"

    def cell(self):
        return f"qword ptr [rip + cells + {8 * self.random.randrange(16)}]"

    def plain(self):
        pick = self.random.choice
        a, b, n = pick(REGISTERS), pick(REGISTERS), self.random.randrange(1, 1 << 20)
        op = pick(["add", "sub", "adc", "sbb", "cmp", "xor"])
        self.emit(*pick([
            [f"{op} {a}, {b}"], [f"{op} {a}, {n}"], [f"{op} {a}, {self.cell()}"],
            [f"{op} {self.cell()}, {a}"], [f"lea {a}, [{a} + {b} * 4 + {n}]"], [f"xchg {a}, {b}"],
            [f"inc {a}"], [f"bswap {a}"], [f"cmov{pick(CONDITIONS)} {a}, {b}"],
            [f"push {a}", f"pop {b}"], [f"mov [rsp - 120], {a}", f"add {b}, [rsp - 120]"],
            [f"lock xadd {self.cell()}, {a}"] if n % 4 == 0 else [f"xchg {b}, {a}"],
            ["lea r12, [r12 + r12 * 2]", f"lea r12, [r12 + {a}]"],
            ["lea r14, [rip + cells]", f"movzx r15d, {pick(['al', 'cl', 'r11b'])}",
             f"add {a}, [r14 + r15]"],
        ]))

    def statement(self, function, depth):
        kind = self.random.choice(["plain"] * 6 + ["if", "if", "loop", "call", "switch", "counted",
                                                   "leaf", "leaf", "usual", "rewrite"])
        top, end = self.label(), self.label()
        if kind == "if" and depth:
            self.emit(f"j{self.random.choice(CONDITIONS)} {top}")
            self.block(function, depth - 1)
            self.emit(f"jmp {end}", f"{top}:")
            self.block(function, depth - 1)
            self.emit(f"{end}:")
        elif kind == "loop" and depth:
            self.emit("push r13", f"mov r13d, {self.random.randint(1, 11 if depth == 1 else 3)}", f"{top}:")
            self.block(function, depth - 1)
            self.emit("dec r13", f"jnz {top}", "pop r13")
        elif kind == "counted":
            self.emit(f"mov ecx, {self.random.randint(1, 6)}", f"{top}:", "adc r11, rcx",
                      f"{self.random.choice(['loop', 'loopne'])} {top}", f"jrcxz {end}", "inc r10", f"{end}:")
        elif kind == "call" and function + 1 < FUNCTIONS:
            callee = self.random.randrange(function + 1, FUNCTIONS)
            if self.random.random() < 0.5:
                self.emit(f"call f{callee}")
            else:
                register = self.random.choice(REGISTERS)
                self.emit(f"mov r14, {register}", f"lea {register}, [rip + enter_{register}]",
                          f"lea r15, [rip + f{callee}]", f"call {register}")
        elif kind == "switch" and depth:
            cases = [self.label() for _ in range(4)]
            self.tables.append(f"{top}: .quad " + ", ".join(cases * 64))
            self.emit(f"lea r14, [rip + {top}]", "movzx r15d, bl", "jmp [r14 + r15 * 8]")
            for case in cases:
                self.emit(f"{case}:")
                self.block(function, 0)
                self.emit(f"jmp {end}")
            self.emit(f"{end}:")
        elif kind == "leaf":
            self.call_leaf(0)
        elif kind == "usual":
            self.pick_mostly(top, end)
            self.emit(self.random.choice(["jmp r15", "jmp [rip + chosen]"]), f"{top}:")
            self.plain()
            self.emit(f"{end}:")
        elif kind == "rewrite" and self.rewrites:
            self.rewrite(top, end)
        else:
            self.plain()

    def pick_mostly(self, usual, rare):
        """Leaves one of two addresses in r15 and in `chosen`."""
        self.emit(f"lea r15, [rip + {usual}]", f"lea r14, [rip + {rare}]", "inc dword ptr [rip + turn]",
                  f"test dword ptr [rip + turn], {self.random.choice([15, 63, 1023])}", "cmovz r15, r14",
                  "mov [rip + chosen], r15")

    def call_leaf(self, first):
        """The short jump after the call is there for the leaves that return past it."""
        usual, rare = (f"f{FUNCTIONS + self.random.randrange(first, LEAVES)}" for _ in range(2))
        end = self.label()
        if self.random.random() < 0.6:
            self.emit(f"call {usual}")
        else:
            self.pick_mostly(usual, rare)
            self.emit(self.random.choice(["call r15", "call [rip + chosen]"]))
        self.emit(f"jmp short {end}", "add r12, [rsp - 8]", "sub r12, [rip + base]", f"{end}:")

    def leaf(self, index):
        frame, rare, skips = self.random.choice([0, 0, 8, 200]), self.label(), self.random.random() < 0.4
        self.emit(f"f{FUNCTIONS + index}:", *[f"sub rsp, {frame}"] * (frame > 0))
        for _ in range(self.random.randint(0, 3)):
            self.plain()
        if index + 1 < LEAVES and self.random.random() < 0.4:
            self.call_leaf(index + 1)
        if self.rewrites and self.random.random() < 0.3:
            self.rewrite(self.label(), self.label())
        if skips:
            self.emit("inc dword ptr [rip + turn]", "test dword ptr [rip + turn], 31", "setz r14b", "movzx r14d, r14b",
                      "lea r14, [r14 + r14]", f"add [rsp + {frame}], r14")
        elif self.random.random() < 0.6:
            self.emit("inc dword ptr [rip + turn]", "test dword ptr [rip + turn], 31", f"jz {rare}")
        leave = [f"add rsp, {frame}"] * (frame > 0) + ["ret"]
        self.emit(*leave, f"{rare}:")
        self.plain()
        self.emit(*leave)

    def rewrite(self, site, end):
        """Writes a constant, or the sense of a branch, of an instruction that is just ahead."""
        self.emit("movzx r14d, byte ptr [rip + epoch]")
        if self.random.random() < 0.5:
            self.emit(f"mov [rip + {site} + 4], r14b")
            self.plain()
            self.emit(f"{site}:", "lea r12, [r12 + 1]")
        else:
            self.emit("and r14d, 1", "or r14d, 0x74", f"mov [rip + {site}], r14b", "test r12b, 64",
                      f"{site}:", f"jz short {end}", "lea r12, [r12 + r12 * 8]", f"{end}:")

    def block(self, function, depth):
        for _ in range(self.random.randint(1, 6)):
            self.statement(function, depth)

    def program(self):
        saved = ["rbx", "r12", "r13", "r14", "r15"]
        self.emit(".intel_syntax noprefix", '.section .rewritten, "awx"' if self.rewrites else ".text")
        for register in sorted(set(REGISTERS)):
            self.emit(f"enter_{register}:", f"mov {register}, r14", "jmp r15")
        for function in range(FUNCTIONS):
            self.emit(f"f{function}:")
            self.block(function, 2)
            self.block(function, 2)
            self.emit("ret")
        for index in range(LEAVES):
            self.leaf(index)
        self.emit(".globl random_code", ".type random_code, @function", "random_code:")
        self.emit(*(f"push {r}" for r in saved), "mov r13, rdi", "xor r12d, r12d")
        self.emit(*(f"mov {r}, {self.random.getrandbits(63)}" for r in REGISTERS), "1:")
        self.emit("lea r14, [rip + f0]", "mov [rip + base], r14", "mov r14, r13", "shr r14, 12", "mov [rip + epoch], r14b")
        self.emit(*(f"call f{i}" for i in range(FUNCTIONS)), "dec r13", "jnz 1b")
        for register in REGISTERS:
            self.emit("lea r12, [r12 + r12 * 4]", f"add r12, {register}")
        self.emit("mov rax, r12", *(f"pop {r}" for r in reversed(saved)), "ret")
        self.emit(".size random_code, . - random_code", ".data", "cells: .zero 512", *self.tables,
                  *(f"{name}: .quad 0" for name in ("turn", "chosen", "base", "epoch")))
        self.emit('.section .note.GNU-stack, "", @progbits')
        return "\n".join(self.lines) + "\n"


def write(seed, directory, rewrites=False):
    path = directory / f"random{seed}.s"
    path.write_text(Generator(seed, rewrites).program())
    return path
