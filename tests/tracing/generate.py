"""Seeded random programs, in assembly, that always end and print a checksum of their state."""

import random

REGISTERS = ["rax", "rbx", "rcx", "rdx", "rsi", "rdi", "r8", "r9", "r10", "r11", "r11", "rcx"]
CONDITIONS = "o no b ae e ne be a s ns l ge le g".split()
FUNCTIONS = 6


class Generator:
    """r12 is the checksum, r13 counts loops, and r14 and r15 are scratch."""

    def __init__(self, seed):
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
        kind = self.random.choice(["plain"] * 6 + ["if", "if", "loop", "call", "switch", "counted"])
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
        else:
            self.plain()

    def block(self, function, depth):
        for _ in range(self.random.randint(1, 6)):
            self.statement(function, depth)

    def program(self):
        saved = ["rbx", "r12", "r13", "r14", "r15"]
        self.emit(".intel_syntax noprefix", ".text")
        for register in sorted(set(REGISTERS)):
            self.emit(f"enter_{register}:", f"mov {register}, r14", "jmp r15")
        for function in range(FUNCTIONS):
            self.emit(f"f{function}:")
            self.block(function, 2)
            self.block(function, 2)
            self.emit("ret")
        self.emit(".globl random_code", ".type random_code, @function", "random_code:")
        self.emit(*(f"push {r}" for r in saved), "mov r13, rdi", "xor r12d, r12d")
        self.emit(*(f"mov {r}, {self.random.getrandbits(63)}" for r in REGISTERS), "1:")
        self.emit(*(f"call f{i}" for i in range(FUNCTIONS)), "dec r13", "jnz 1b")
        for register in REGISTERS:
            self.emit("lea r12, [r12 + r12 * 4]", f"add r12, {register}")
        self.emit("mov rax, r12", *(f"pop {r}" for r in reversed(saved)), "ret")
        self.emit(".size random_code, . - random_code", ".data", "cells: .zero 512", *self.tables)
        self.emit('.section .note.GNU-stack, "", @progbits')
        return "\n".join(self.lines) + "\n"


def write(seed, directory):
    path = directory / f"random{seed}.s"
    path.write_text(Generator(seed).program())
    return path
