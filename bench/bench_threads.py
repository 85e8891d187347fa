"""What a live thread costs the tracer. Ten times the threads may cost 14 times the CPU."""

import statistics

from measure import ZENSCOPE, compile_program, table, wall_and_cpu

COUNTS = (500, 5000)


def main() -> None:
    program = compile_program("bench/workloads/live_threads.c", "-pthread")
    rounds = [[wall_and_cpu([ZENSCOPE, "trace", "-o", "threads.trace", "--", program, count])[1]
               for count in COUNTS] for _ in range(5)]
    few, many = (statistics.median(times) for times in zip(*rounds))
    table("CPU seconds of `trace` with its program, by threads alive at once",
          [*(f"{count:,}" for count in COUNTS), "ratio", "limit"],
          [[f"{few:.2f}", f"{many:.2f}", f"{many / few:.1f}", "14"]])


if __name__ == "__main__":
    main()
