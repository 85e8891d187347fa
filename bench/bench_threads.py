"""What a live thread costs the tracer. Ten times the threads may cost 14 times the CPU."""

import resource
import statistics

from measure import ZENSCOPE, Command, compile_program, run, table

COUNTS = (500, 5000)


def cpu_seconds(command: Command) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    run(command)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main() -> None:
    program = compile_program("bench/workloads/threads.c", "-pthread")
    rounds = [[cpu_seconds([ZENSCOPE, "trace", "-o", "threads.trace", "--", program, count]) for count in COUNTS]
              for _ in range(5)]
    few, many = (statistics.median(times) for times in zip(*rounds))
    table("CPU seconds of `trace` with its program, by threads alive at once",
          [*(f"{count:,}" for count in COUNTS), "ratio", "limit"],
          [[f"{few:.2f}", f"{many:.2f}", f"{many / few:.1f}", "14"]])


if __name__ == "__main__":
    main()
