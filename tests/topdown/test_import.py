"""topdown --from, on perf stat output as people paste it."""

import json
import re

import harness

FRONTEND = "de_no_dispatch_per_slot.no_ops_from_frontend"
BACKEND = "de_no_dispatch_per_slot.backend_stalls"
SMT = "de_no_dispatch_per_slot.smt_contention"
CYCLES = "ls_not_halted_cyc"

# A Zen 4 run of 1,000,000,000 cycles.
COUNTS = [(CYCLES, 1_000_000_000), ("ex_ret_ops", 1_500_000_000),
          ("de_src_op_disp.all", 2_100_000_000), (FRONTEND, 900_000_000),
          (f"cpu/{FRONTEND},cmask=0x6/", 100_000_000), (BACKEND, 2_999_994_000), (SMT, 6_000),
          ("ex_no_retire.not_complete", 500_000), ("ex_no_retire.load_not_complete", 400_000),
          ("instructions", 1_200_000_000)]
ANSWER = {"retiring": 25.0, "frontend": 15.0, "bad_speculation": 10.0, "backend": 50.0,
          "smt_contention": 0.0, "unattributed": 0.0, "core": 10.0, "memory": 40.0,
          "frontend_latency": 10.0, "frontend_bandwidth": 5.0}


def text(counts=COUNTS, group=",", point=".", prefix=""):
    return "".join(f"{prefix}{f'{value:,}'.replace(',', group):>18}      {name:<32} "
                   f"#  1{point}23 M/sec  (50{point}00%)\n" for name, value in counts)


def fields(counts=COUNTS, sep=",", point=".", prefix=(), variance=()):
    return "".join(sep.join([*prefix, str(value), "", name, *variance, "1000123", f"50{point}00",
                             f"1{point}23", "M/sec"]) + "\n" for name, value in counts)


def objects(counts=COUNTS, point=".", first=""):
    return "".join(f'{{{first}"counter-value" : "{value}{point}000000", "unit" : "", "event" : '
                   f'"{name}", "event-runtime" : 5, "pcnt-running" : 50{point}00, }}\n'
                   for name, value in counts)


def indian(value):
    return re.sub(r"(\d)(?=(\d\d)*\d{3}$)", r"\1,", str(value))


HALF = [(name, value // 2) for name, value in COUNTS]
LISTED = [{"counter-value": value, "event": name} for name, value in COUNTS]
RAW = ["r76", "rc1", "r7aa", "r1000001a0", "r1060001A0", "cpu/event=0x1a0,umask=0x1e/",
       "cpu/event=0x1a0,umask=0x60/", "r2d6", "cpu/config=0xa2d6/", "rc0"]
FORMS = {
    "plain": text(),
    "no separators": text(group=""),
    "German": text(group=".", point=","),
    "French": text(group="\u202f", point=","),
    "spaces": text(group=" ", point=","),
    "Swiss": text(group="\u2019"),
    "Indian": "".join(f"{indian(value)}  {name}\n" for name, value in COUNTS),
    "CRLF and a BOM": "\ufeff" + text().replace("\n", "\r\n"),
    "CR": text().replace("\n", "\r"),
    "no last newline": text().rstrip(),
    "collapsed": re.sub(" +", " ", text(group=" ")),
    "no-break spaces": text().replace(" ", "\u00a0"),
    "tabs": re.sub("  +", "\t", text()),
    "prompt and title": "Top 10 cycles of 2024\n# Slots and instructions\n"
                        f"me@box:~$ perf stat -e cycles,{FRONTEND} -- ./app 5 # cycles\n"
                        "\n Performance counter stats for './app 5 cycles':\n\n" + text()
                        + "\n       1.002 seconds time elapsed\n\nThat is 3 cycles too many.\n",
    "mail": text(prefix="> > "),
    "source comment": "/*\n" + text(prefix=" * ") + " */\n",
    "shell comment": text(prefix="# "),
    "fenced": "```console\n" + text() + "```\n",
    "CI log": text(prefix="2025-01-02T03:04:05.678Z "),
    "colour": text().replace("#", "\x1b[31m#").replace("/sec", "/sec\x1b[0m"),
    "upper case": text().upper().replace("CPU/", "cpu/").replace("CMASK=0X", "cmask=0x"),
    "raw codes": text([(code, value) for code, (_, value) in zip(RAW, COUNTS)]),
    "user mode": text([(name + ("u" if "/" in name else ":u"), value) for name, value in COUNTS]
                      + [("cycles:k", 7)]),
    "-r": text().replace("(50", "( +-  0.12% )  (50"),
    "-I": "#    time   counts unit events\n" + text(HALF, prefix="  1.000100200")
          + text(HALF, group=" ", prefix="  2.000200300"),
    "-I --summary": text(HALF, prefix="  1.000100200") + text(HALF, prefix="  2.000200300")
                    + " Performance counter stats for 'app':\n" + text(),
    "-A": "".join(text([c], prefix=f"CPU{cpu} ") for c in HALF for cpu in (0, 1)),
    "--per-core": text(HALF, " ", prefix="S0-D0-C0  2 ") + text(HALF, prefix="S0-D0-C1  2 "),
    "--per-thread": "".join(text([c], prefix=f"{t} ") for c in HALF for t in ("a-7", "b c-8")),
    "-x,": fields(),
    "-x, decimal comma": fields(point=",", variance=["0,12%"]),
    "-x;": fields(sep=";", point=","),
    "-x tab": fields(sep="\t"),
    "-x|": fields(sep="|"),
    "-x -I -A": "".join(fields(HALF, prefix=[f"  {n}.000100200", f"CPU{n}"]) for n in (1, 2)),
    "spreadsheet": fields().replace(",", ";"),
    "spaced fields": fields().replace(",", ", "),
    "quoted fields": "".join(f'"{value:,}","","{name}","5","50.00"\n' for name, value in COUNTS),
    "-j": objects(),
    "-j decimal comma": objects(point=","),
    "-j -I": "".join(objects(HALF, first=f'"interval" : {n}.000100200, ') for n in (1, 2)),
    "JSON array": json.dumps(LISTED),
    "JSON, spread out": json.dumps(LISTED, indent=2, sort_keys=True).replace("/", "\\/"),
}


def shares(result):
    return {key: value for key, value in {**result["buckets"], **result["level2"]}.items()
            if value is not None}


class Import(harness.Case):
    def read(self, content, *options):
        return self.json("topdown", "--from", "-", *options, input=content, encoding="utf-8")

    def refusal(self, content, *options):
        return self.zenscope("topdown", "--from", "-", *options, input=content, status=1).stderr

    def test_every_form_gives_the_same_result(self):
        for name, content in FORMS.items():
            with self.subTest(name):
                result = self.read(content)
                self.assertEqual(shares(result), ANSWER)
                self.assertEqual([result[k] for k in ("evidence", "width", "cycles", "ipc")],
                                 ["counted", 6, 10**9, 1.2])
                self.assertEqual((result["hypothesis"], result["ipc_ceiling"]), ("memory", 3.12))

    def test_each_ratio_uses_its_own_groups_cycles(self):
        groups = [("de_src_op_disp.all", 2100), (CYCLES, 1000), ("ex_ret_ops", 1500),
                  (FRONTEND, 1080), (CYCLES, 1200), (BACKEND, 2700), (CYCLES, 900),
                  (SMT, 0), (CYCLES, 1100)]
        led_by_cycles = [groups[i] for i in (1, 0, 2, 4, 3, 6, 5, 8, 7)]
        for counts in (groups, led_by_cycles):
            for content in (text(counts), re.sub("#.*", "", text(counts)), fields(counts)):
                self.assertEqual(self.read(content)["buckets"],
                                 {key: ANSWER[key] for key in list(ANSWER)[:6]})

    def test_the_width_is_asked_for_only_when_nothing_settles_it(self):
        partial = [(CYCLES, 1000), (BACKEND, 3000)]
        self.assertIn("--cpu", self.refusal(text(partial)))
        self.assertEqual(self.read(text(partial), "--cpu", "zen5")["buckets"]["backend"], 37.5)
        for content, width in [
            (text(partial + [("bp_redirects.resync", 1)]), 8),
            (text(partial + [("resyncs_or_nc_redirects", 1)]), 6),
            (text(partial) + "     #  50.0 %  backend_bound\n", 6),
            (text(partial) + "     #  37,5 %slots  backend_bound\n", 8),
            (text([(CYCLES, 1000), (BACKEND, 7500)]), 8),
        ]:
            self.assertEqual(self.read(content)["width"], width)
        self.assertIn("--cpu", self.refusal(text().replace("cmask=0x6", "cmask=0x8")))
        self.assertIn("Zen 3 lacks", self.refusal(text(), "--cpu", "zen3"))

    def test_counts_that_sum_to_180_percent(self):
        counts = dict(COUNTS) | {BACKEND: 7_800_000_000}
        result = self.read(text(counts.items()), "--cpu", "zen4")
        self.assertEqual((result["consistent"], result["hypothesis"]), (False, None))
        self.assertEqual((shares(result)["backend"], shares(result)["unattributed"]), (130, -80))

    def test_not_counted_is_not_zero(self):
        result = self.read(text().replace("  900,000,000", "<not counted>"))
        self.assertIsNone(result["buckets"]["frontend"])
        self.assertIsNone(result["level2"]["frontend_latency"])
        self.assertEqual(result["buckets"]["unattributed"], 15)

    def test_intel(self):
        metrics = [("cpu_core/slots/", 1000), ("cpu_core/topdown-retiring/", 250),
                   ("cpu_core/topdown-bad-spec/", 80), ("cpu_core/topdown-fe-bound/", 170),
                   ("cpu_core/topdown-be-bound/", 500), ("INT_MISC.UOP_DROPPING", 20),
                   ("cpu_atom/topdown-retiring/", 999)]
        skylake = [("cycles", 1000), ("idq_uops_not_delivered.core", 600), ("uops_issued.any", 1320),
                   ("uops_retired.retire_slots", 1000), ("int_misc.recovery_cycles", 20)]
        kernel = [("topdown-total-slots", 4000), ("topdown-fetch-bubbles", 600),
                  ("topdown-slots-issued", 1320), ("topdown-slots-retired", 1000),
                  ("topdown-recovery-bubbles", 80)]
        for counts in (metrics, skylake, kernel):
            self.assertEqual(shares(self.read(text(counts))),
                             {"retiring": 25, "frontend": 15, "bad_speculation": 10, "backend": 50,
                              "unattributed": 0})
        self.assertFalse(self.read(text([("slots", 500)] + metrics[1:]))["consistent"])

    def test_stalls_are_never_shares(self):
        content = text([("cycles", 1000), ("stalled-cycles-frontend", 600),
                        ("stalled-cycles-backend", 700), ("instructions", 500)])
        result = self.read(content)
        self.assertEqual((shares(result), result["hypothesis"], result["ipc"]), ({}, None, 0.5))
        self.assertTrue(result["overlapping"])
        self.assertEqual([stall["percent_of_cycles"] for stall in result["stalls"]], [60, 70])
        self.assertIn("overlapping", self.zenscope("topdown", "--from", "-", input=content).stdout)

    def test_bad_files_are_refused_by_cause(self):
        run = " Performance counter stats for 'app':\n" + text()
        for content, cause in [
            ("", "perf stat -M PipelineL1"),
            ("12.5 msec task-clock\n", CYCLES),
            (text(COUNTS[1:]), "no cycle count"),
            (text([(CYCLES, 0), (BACKEND, 0)]), "cycle count is zero"),
            (text().replace(" 900,000,000", "-900,000,000"), "line 4: '-900,000,000'"),
            (text().replace("900,000,000", "900,0o0,000"), "line 4"),
            (fields().replace("900000000", "NaN"), "line 4: 'NaN'"),
            (fields().replace("900000000", "#REF!"), "line 4"),
            (fields().replace("900000000", ""), "line 4"),
            (run + run, "line 2 and again at line 13"),
            (text().encode("utf-16-le").decode(), "UTF-16"),
        ]:
            with self.subTest(cause):
                self.assertIn(cause, self.refusal(content))


class Corpus(harness.Case):
    """Published counts, against the percentages that perf printed beside them."""

    NAMES = {"frontend_bound": "frontend", "backend_bound": "backend", "backend_cpu": "core",
             "backend_memory": "memory", "bad_speculation_mispredicts": "mispredicts",
             "bad_speculation_pipeline_restarts": "restarts", "retiring_fastpath": "fastpath",
             "retiring_microcode": "microcode", "heavy_operations": "microcode",
             "light_operations": "fastpath", "branch_mispredict": "mispredicts",
             "machine_clears": "restarts", "fetch_latency": "frontend_latency",
             "fetch_bandwidth": "frontend_bandwidth", "memory_bound": "memory", "core_bound": "core"}

    def printed(self, content):
        for percent, name in re.findall(r"# +(\d+[.,]\d) ?%(?:slots|ops)? +(\w+(?: \w+)?)", content):
            name = name.lower().replace(" ", "_").replace("_bound_", "_")
            yield self.NAMES.get(name, name), float(percent.replace(",", "."))

    def test_blocks_with_counts_match_what_perf_printed(self):
        folder = self.need_corpus() / "perf-stat"
        files = [*folder.glob("zen4-l*.txt"), folder / "zen4-no-separators.txt",
                 folder / "zen5-l1-trimmed.txt", folder / "intel-slots-l2-a.txt"]
        for path in files:
            content = path.read_text()
            printed = dict(self.printed(content))
            self.assertGreaterEqual(len(printed), 2)
            # Without its comments, this one fits either width.
            cpu = ["--cpu", "zen4"] if "no-separators" in path.name else []
            for form, options in [(content, []), (re.sub("#.*", "", content), cpu)]:
                result = shares(self.json("topdown", "--from", "-", *options, input=form))
                for bucket, percent in printed.items():
                    with self.subTest(file=path.name, bucket=bucket):
                        self.assertAlmostEqual(result[bucket], percent, delta=0.2001)

    def test_the_json_block_lacks_only_its_corrections(self):
        path = self.need_corpus() / "perf-stat" / "intel-topdownl1-trailing-comma.json"
        result = shares(self.json("topdown", "--from", path))
        printed = re.findall(r'"([\d.]+)", "metric-unit" : "%  tma_(\w+)"', path.read_text())
        self.assertEqual(len(printed), 4)
        for percent, name in printed:
            self.assertAlmostEqual(result[self.NAMES.get(name, name)], float(percent), delta=0.6)

    def test_percentages_alone_are_no_answer(self):
        for name in ["zen5-l2-trimmed.txt", "intel-dot-thousands-repeat.txt",
                     "intel-hybrid-not-counted.txt", "zen5-csv-repeat-from-test-fixture.csv"]:
            result = self.zenscope("topdown", "--from", self.need_corpus() / "perf-stat" / name, status=1)
            self.assertIn("no usable counts", result.stderr)


if __name__ == "__main__":
    harness.main()
