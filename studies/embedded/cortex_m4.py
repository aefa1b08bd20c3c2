"""Cross-compile a model's C for a Cortex-M4, and run it on a log in an emulator: flash, stack, instructions and error.

python studies/embedded/cortex_m4.py MODEL LOG
"""

import argparse
import functools
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import unicorn
from unicorn import arm_const as arm

import neuroevo as ne

PROCESSOR = ["-mcpu=cortex-m4", "-mthumb", "-mfloat-abi=hard", "-mfpu=fpv4-sp-d16"]
FUNCTIONS = [f"model_{each}" for each in ("init", "init_measured", "recall", "step", "observe")]
FLASH, RAM, MEMORY = 0x0800_0000, 0x2000_0000, 2**21  # Each region is far larger than a real part's.
STATE, INPUTS, OUTPUTS, STACK = (RAM + MEMORY * eighth // 8 for eighth in (1, 2, 3, 4))
RETURN = FLASH + MEMORY - 4
PAINT = b"\xa5"
LAYOUT = f"""SECTIONS {{
    .text {FLASH} : {{ *(.text*) *(.rodata*) *(.ARM.exidx*) }}
    .data {RAM} : {{ *(.data*) }}
    .bss : {{ *(.bss*) }}
}}"""


def tool(folder: Path, name: str, *arguments: str) -> str:
    return subprocess.check_output([f"arm-none-eabi-{name}", *arguments], cwd=folder, text=True)


def build(folder: Path, optimization: str) -> dict[str, int]:
    """Link model.c with all that it calls, and nothing else. Returns the symbols' addresses."""
    (folder / "layout.ld").write_text(LAYOUT)
    kept = [f"-Wl,--undefined={function}" for function in FUNCTIONS]
    linking = ["--specs=nano.specs", "-nostartfiles", "-Tlayout.ld", "-Wl,--gc-sections,--entry=model_step", *kept]
    tool(folder, "gcc", *PROCESSOR, "-std=c99", optimization, "model.c", *linking, "-lm", "-o", "model.elf")
    for section in ("text", "data"):
        tool(folder, "objcopy", "-Obinary", f"-j.{section}", "model.elf", f"{section}.bin")
    return {line.split()[2]: int(line.split()[0], 16) for line in tool(folder, "nm", "model.elf").splitlines()}


class Board:
    """It counts every instruction that is fetched, also one that its condition skips."""

    def __init__(self, folder: Path) -> None:
        self.flash, data = ((folder / f"{section}.bin").read_bytes() for section in ("text", "data"))
        self.flash_bytes = len(self.flash) + len(data)
        self.cpu = unicorn.Uc(unicorn.UC_ARCH_ARM, unicorn.UC_MODE_THUMB | unicorn.UC_MODE_MCLASS)
        self.cpu.ctl_set_cpu_model(arm.UC_CPU_ARM_CORTEX_M4)
        for address, content in ((FLASH, self.flash), (RAM, data)):
            self.cpu.mem_map(address, MEMORY)
            self.cpu.mem_write(address, content)
        self.length = functools.cache(self._length)
        self.cpu.hook_add(unicorn.UC_HOOK_BLOCK, self._count)

    def _length(self, address: int, size: int) -> int:
        """A Thumb instruction has two halfwords if the first starts with 11101, 11110 or 11111."""
        at, count = address - FLASH, 0
        while at < address - FLASH + size:
            at += 4 if self.flash[at + 1] >> 3 >= 0b11101 else 2
            count += 1
        return count

    def _count(self, cpu: unicorn.Uc, address: int, size: int, _: object) -> None:
        self.instructions += self.length(address, size)

    def call(self, address: int, *arguments: int) -> tuple[int, int]:
        """The instructions and the bytes of stack that the function took."""
        self.instructions, depth = 0, RAM + MEMORY - STACK
        self.cpu.mem_write(STACK, PAINT * depth)
        for register, value in zip((arm.UC_ARM_REG_R0, arm.UC_ARM_REG_R1, arm.UC_ARM_REG_R2), arguments, strict=False):
            self.cpu.reg_write(register, value)
        self.cpu.reg_write(arm.UC_ARM_REG_SP, STACK + depth)
        self.cpu.reg_write(arm.UC_ARM_REG_LR, RETURN | 1)
        self.cpu.emu_start(address | 1, RETURN)
        return self.instructions, len(self.cpu.mem_read(STACK, depth).lstrip(PAINT))


def measure(model: ne.Model, u: np.ndarray, bits: int, optimization: str) -> None:
    real = np.dtype(f"float{bits}")
    with tempfile.TemporaryDirectory() as name:
        notes = ne.export(model, f"c:float={bits}", name).notes
        symbols, board = build(Path(name), optimization), Board(Path(name))
    board.cpu.mem_write(INPUTS, u[0].astype(real).tobytes())
    start, start_stack = board.call(symbols["model_init"], STATE, INPUTS)
    costs, y = [], []
    for row in u:
        board.cpu.mem_write(INPUTS, row.astype(real).tobytes())
        costs.append(board.call(symbols["model_step"], STATE, INPUTS, OUTPUTS))
        y.append(np.frombuffer(board.cpu.mem_read(OUTPUTS, real.itemsize * len(model.outputs)), real))
    instructions, stack = np.transpose(costs)
    doubles = [symbol for symbol in symbols if symbol.startswith("__aeabi_d") or symbol.endswith("2d")]
    print(f"\nc:float={bits}, {optimization}. The export states:", *notes, sep="\n    ")
    print(f"Flash: {board.flash_bytes:,} bytes, with {len(doubles)} routines for doubles.")
    print(f"A step: {instructions.mean():,.0f} instructions, at most {instructions.max():,}; {stack.max():,} of stack.")
    print(f"init: {start:,} instructions; {start_stack:,} of stack.")
    print(f"Error against Python over {len(u):,} rows: {np.abs(y - model.free_run(u, None)[0]).max():.2g}.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("log")
    parser.add_argument("--rows", type=int, default=1_000)
    parser.add_argument("--float", type=int, nargs="+", default=[32, 64])
    parser.add_argument("--optimize", default="s", help="As in gcc's -Os.")
    given = parser.parse_args()
    model = ne.load_model(given.model)
    print(model.describe())
    for bits in given.float:
        measure(model, ne.read_records(given.log, model).records[0].u[: given.rows], bits, f"-O{given.optimize}")
