"""Seeded random C, which must mean the same to the interpreter, the JIT and gcc."""

import os
import random

import pytest

from harness import compile_program, execute

INTEGERS = [
    "_Bool",
    "char",
    "unsigned char",
    "short",
    "unsigned short",
    "int",
    "unsigned",
    "long",
    "unsigned long",
]
WIDE = ["__int128", "unsigned __int128"]
FLOATS = ["float", "double"]
FIELDS = {"small": "int small : 5", "plain": "unsigned plain : 13", "most": "unsigned most : 31"}
EDGES = [0, 1, 2, 7, 127, 128, 255, 256, 32767, 65535, 2**31 - 1, 2**31, 2**32 - 1, 2**32, 2**63 - 1]
COMPARISONS = ["<", "<=", ">", ">=", "==", "!=", "&&", "||"]
SEEDS = range(int(os.environ.get("SEEDS", "2")))
CASES = 100


def variable(ty, index):
    return f"{ty.replace(' ', '_').strip('_')}_{index}"


class Generator:
    """Makes C with no undefined behaviour but overflow, which gcc is told to wrap.

    The JIT cannot divide 128-bit integers or mix them with floats, so `wide` text does neither.
    """

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.pick = self.random.choice
        self.wide = False

    def constant(self):
        number = self.pick([self.pick(EDGES), self.random.getrandbits(self.pick([4, 16, 32, 63]))])
        return self.pick([str(number), hex(number)]) + self.pick(["", "", "u", "l", "ul"])

    def globals(self):
        for index in range(3):
            for ty in INTEGERS + WIDE:
                high = f" * (__int128) {self.constant()}" if ty in WIDE else ""
                yield f"{ty} {variable(ty, index)} = {self.pick('+-')}{self.constant()}{high};"
            for ty in FLOATS:
                yield f"{ty} {variable(ty, index)} = {self.random.uniform(-100, 100)};"
        yield f"struct {{ {'; '.join(FIELDS.values())}; }} bits = {{-9, 8000, 2000000000}};"
        yield "short table[8] = {3, -1, 4, -1, 5, -9, 2, 6};"

    def integer_type(self):
        return self.pick(INTEGERS + WIDE * 3 * self.wide)

    def integer(self, depth):
        if depth == 0:
            own = variable(self.integer_type(), self.random.randrange(3))
            return self.pick([self.constant(), own, own, f"bits.{self.pick(list(FIELDS))}"])
        a, b, c = (self.integer(self.random.randrange(depth)) for _ in range(3))
        forms = [
            *(f"{a} {op} {b}" for op in "+-*&|^"),
            f"{a} {self.pick(COMPARISONS)} {b}",
            f"{a} {self.pick(['<<', '>>'])} ({b} & 31)",
            f"{self.pick('-~!+')}{a}",
            f"({self.integer_type()}) {a}",
            f"{a} ? {b} : {c}",
            self.pick([f"table[{a} & 7]", f"*(table + 7 - ({a} & 7))"]),
        ]
        if not self.wide:
            forms += [
                f"{a} {self.pick('/%')} {self.pick('+-')}(({b} & 1023) + 2)",
                f"{self.real(depth - 1)} {self.pick(COMPARISONS)} {self.real(depth - 1)}",
                f"({self.pick(['char', 'short', 'int', 'long', '_Bool'])}) {self.real(0)}",
            ]
        return f"({self.pick(forms)})"

    def real(self, depth):
        if depth == 0:
            return self.pick([variable(self.pick(FLOATS), self.random.randrange(3)), "0.1", "2.5f", "1e-3"])
        a, b = self.real(depth - 1), self.pick([self.real, self.integer])(self.random.randrange(depth))
        return f"({self.pick([*(f'{a} {op} {b}' for op in '+-*/'), f'-{a}', f'({self.pick(FLOATS)}) {b}'])})"

    def case(self):
        """Statements whose last expression is an `unsigned long` that depends on a value and on its type."""
        self.wide = self.random.random() < 0.2
        if not self.wide and self.random.random() < 0.25:
            return f"double d = {self.real(3)}; d != d ? 1 : *(unsigned long *) &d"
        value = self.integer(4)
        if self.random.random() < 0.4:
            update = f"v {self.pick('+-*&|^')}= {self.integer(2)} + i; v{self.pick(['++', '--'])};"
            loop = f"for (int i = 0; i < 3; i++) {{ {update} }}"
            return (
                f"{self.integer_type()} v = {value}; {loop} (unsigned long) (v ^ v >> 16 >> 16 >> 16 >> 16)"
            )
        return f"(unsigned long) ({value} ^ {value} >> 31 >> 31 >> 2) * 3 + sizeof +{value}"


@pytest.mark.parametrize("seed", SEEDS)
def test_the_interpreter_the_jit_and_gcc_agree(scry, tmp_path, seed):
    generator = Generator(seed)
    variables, cases = list(generator.globals()), [generator.case() for _ in range(CASES)]
    prints = [f'printf("%lu\\n", ({{ {case}; }}));' for case in cases]
    source, program = tmp_path / "random.c", tmp_path / "random"
    source.write_text("\n".join(["#include <stdio.h>", *variables, "int main(void) {", *prints, "}"]))
    compile_program(source, program, ["-w", "-fwrapv"], "gcc")
    truth = execute([program], tmp_path).text.split()

    for executor in ("interpreter", "jit"):
        commands = [f"expression {case}" for case in cases]
        out = scry(program, "break main", "run", f"set executor {executor}", *commands)
        assert len(out.values) == CASES, out.text
        wrong = [row for row in zip(cases, out.values, truth, strict=True) if row[1] != row[2]]
        assert not wrong, f"the {executor} and gcc differ"
