"""IBS registers in generated recordings: the dump, and the memory and edges views."""

import re

import harness
import recordings
import surveys

LOAD, STORE, L1_TLB_MISS, L2_TLB_MISS, HIT_2M, HIT_1G, L2_HIT_2M, MISS = (1 << n for n in range(8))
UNCACHED, JOINED, LINEAR, PHYSICAL, L2_MISS, PREFETCH = (1 << n for n in (14, 16, 17, 18, 20, 21))
REMOTE, OWNED = 1 << 4, 1 << 5
TAKEN, MISPREDICTED, BRANCH, RIP_INVALID = (1 << n for n in (35, 36, 37, 38))
FAR = LOAD | MISS | L2_MISS | LINEAR
L3_MISS_ONLY = 1 << 16


def register_lines(text):
    lines = re.findall(r"^(?:ibs_\w+|ic_ibs_ext_ctl|Ibs\w+):\t.*", text, re.M)
    return [re.sub(r"(DataSrc \d+)=.*", r"\1", line) for line in lines]


class Dump(surveys.Case):
    def test_random_registers_read_as_in_perf(self):
        for cpu in ("zen2", "milan", "vermeer", "zen4"):
            with self.subTest(cpu):
                path = self.write(recordings.random_ibs(cpu, 400).file())
                ours = register_lines(self.zenscope("dump", path).stdout)
                theirs = register_lines(self.perf("report", "-f", "-D", "-i", path).stdout)
                self.assertGreater(len(ours), 3000)
                self.assertEqual(len(ours), len(theirs))
                for mine, perfs in zip(ours, theirs):
                    # perf cuts a width that no hardware has to the size of its buffer.
                    self.assertEqual(*(re.sub(r"(Width \d{4,}) \w*", r"\1", line) for line in (mine, perfs)))

    def dump(self, cpu, unit, *registers):
        recording = recordings.Recording(cpu).ibs(unit)
        recording.sample(0, registers=registers)
        return self.zenscope("dump", self.write(recording.file())).stdout

    def test_zen_5_has_a_latency_filter_and_one_page_size(self):
        text = self.dump("zen5", "op", 0x60000 | 1 << 63 | 3 << 59, 0, 0, 0, LOAD | HIT_1G | PHYSICAL, 0, 0, 0)
        self.assertIn("LdLatThrsh  3 LdLatEn 1\n", text)
        self.assertIn("StOp 0 DcL1TlbMiss 0 DcL2TlbMiss 0 DcPageSize   1G DcMiss 0", text)
        self.assertNotIn("TlbHit", text)
        self.assertIn("StOp 0 DcMiss 0", self.dump("zen5", "op", 0x60000, 0, 0, 0, LOAD | HIT_1G, 0, 0, 0))

    def test_zen_6_tells_the_socket_and_needs_an_address_for_fetch_status(self):
        self.assertIn("RmtSocket 1 StrmSt 0 RmtNode 0", self.dump("zen6", "op", 0x60000, 0, 0, 1 << 9, 0, 0, 0, 0))
        self.assertNotIn("IcMiss", self.dump("zen6", "fetch", 15 << 48, 1, 0, 0))
        self.assertIn("IcMiss 1", self.dump("zen6", "fetch", 31 << 48, 1, 0, 0))

    def test_short_registers_are_counted_and_not_decoded(self):
        text = self.dump("zen4", "op", 0x60000, 0, 0)
        self.assertNotIn("ibs_op_ctl", text)
        self.assertIn("cut short or not valid", text)


class Memory(surveys.Case):
    def only_access(self, cpu, data2, data3):
        recording = recordings.Recording(cpu).ibs()
        recording.op(0x1000, data2=data2, data3=data3 | 200 << 32, linear=0x7000)
        [row] = self.json("report", self.write(recording.file()), "--view", "memory", "--by", "source")["sources"]
        return row

    def test_data_sources_follow_the_recordings_generation(self):
        for cpu, data2, data3, source in [
                ("zen4", 3, LOAD, "L1"), ("zen4", 3, LOAD | MISS, "L2"), ("zen4", 1, FAR, "L3"),
                ("zen4", 2, FAR, "cache in this node"), ("zen4", 5, FAR, "cache in another node"),
                ("zen4", 3, FAR, "DRAM"), ("zen4", 3 | REMOTE, FAR, "remote DRAM"),
                ("zen4", 6, FAR, "long-latency DIMM"), ("zen4", 1 << 6, FAR, "extension memory"),
                ("zen4", 1 << 6 | 4, FAR, "peer agent memory"), ("zen4", 7, FAR | UNCACHED, "I/O"),
                ("zen4", 3, FAR | UNCACHED, "uncached"), ("zen4", 0, FAR | JOINED, "miss in flight"),
                ("zen4", 3, STORE | MISS | L2_MISS, "missed, source untold"),
                ("zen2", 1 << 6 | 4, FAR, "cache in another node"), ("zen2", 1, FAR, "missed, source untold")]:
            with self.subTest(cpu=cpu, source=source):
                self.assertEqual(self.only_access(cpu, data2, data3)["source"], source)

    def test_erratum_1293_spoils_the_source_on_milan_alone(self):
        self.assertEqual(self.only_access("milan", 3, FAR | JOINED)["source"], "miss in flight")
        self.assertEqual(self.only_access("milan", 3, LOAD | MISS | PREFETCH)["source"], "missed, source untold")
        self.assertEqual(self.only_access("vermeer", 3, FAR | JOINED)["source"], "DRAM")

    def test_the_hit_state_is_not_valid_on_zen_3(self):
        found = [self.only_access(cpu, data2, FAR)["modified"]
                 for cpu, data2 in (("zen4", 2), ("zen4", 2 | OWNED), ("zen2", 2), ("vermeer", 2))]
        self.assertEqual(found, [1, 0, 1, 0])

    def test_errata_1197_and_1238_of_fetches(self):
        for cpu, expected in (("milan", [("unknown", 1)]), ("vermeer", [("L2", 2)])):
            recording = recordings.Recording(cpu).ibs("fetch")
            for address in (0, 0x1000):
                recording.sample(address, registers=(15 << 48, address, 0, 0))
            view = self.json("report", self.write(recording.file()), "--view", "memory")
            self.assertEqual([(row["source"], row["samples"]) for row in view["sources"]], expected)

    def test_only_loads_that_miss_have_a_latency_and_tlb_bits_need_an_address(self):
        self.assertIsNone(self.only_access("zen4", 0, LOAD | LINEAR)["mean_latency"])
        self.assertIsNone(self.only_access("zen4", 0, STORE | MISS)["mean_latency"])
        walk = FAR | L1_TLB_MISS | L2_TLB_MISS
        self.assertEqual(self.only_access("zen4", 3, walk)["tlb_misses"], 1)
        self.assertIsNone(self.only_access("zen5", 3, walk)["tlb_misses"])

    def hot_pages(self):
        recording = recordings.Recording("zen4").ibs(config=L3_MISS_ONLY)
        recording.mmap("/no/such/a", 0x400000)
        recording.mmap("/no/such/b", 0x500000)
        for offset, latency, cpu in ((0x10, 100, 3), (0x20, 300, 1), (0x1FF000, 200, 3)):
            recording.op(0x400000, data2=3 | REMOTE, data3=FAR | PHYSICAL | HIT_2M | latency << 32,
                         linear=0x40000000 + offset, physical=0x800000 + offset, cpu=cpu, tid=offset)
        for pid in (recordings.PID, recordings.PID, 77):
            recording.op(0x500000, data3=STORE | LINEAR | PHYSICAL, linear=0x7123, pid=pid)
        recording.op(0x500000)
        return recording

    def test_the_list_of_hot_pages(self):
        path, pid = self.write(self.hot_pages().file()), str(recordings.PID)
        keys = ("pid", "address", "page_size", "physical", "samples", "remote", "mean_latency", "cpu", "shared")
        self.assertEqual([tuple(row[key] for key in keys) for row in self.csv("report", path, "--view", "memory")], [
            (pid, "0x40000000", "2097152", "0x800000", "3", "3", "200.0", "3", "true"),
            (pid, "0x7000", "4096", "", "2", "0", "", "0", "false"),
            ("77", "0x7000", "4096", "", "1", "0", "", "0", "false")])
        lines = self.csv("report", path, "--view", "memory", "--by", "cacheline", "--module", "a")
        self.assertEqual([(row["address"], row["samples"]) for row in lines], [("0x40000000", "2"), ("0x401ff000", "1")])

    def test_every_report_warns_of_skew_and_none_scales(self):
        path = self.write(self.hot_pages().file())
        for view in ("summary", "functions", "lines", "calls", "memory"):
            self.assertRegex(self.notes("report", path, "--view", view), "l3missonly skews.*smaller period")
        self.assertIn("skews", self.notes("dump", path))
        self.assertIn("skews", self.notes("diff", path, path))
        for style in ("csv", "folded"):
            self.assertIn("skews", self.zenscope("report", path, "--format", style).stderr)
        self.assertIsNone(self.json("report", path)["events"][0]["total"])
        self.zenscope("report", path, "--view", "functions", "--by-period", status=2)

    def test_a_cut_recording_is_still_known_for_ibs(self):
        recording = self.hot_pages()
        data = recording.file()
        view = self.json("report", self.write(data[:data.index(recording.records[-1]) + 9]), "--view", "memory")
        self.assertEqual((view["truncated"], view["accesses"]), (True, 6))
        self.assertIn("skews", view["notes"][0] + view["notes"][1])


class Branches(surveys.Case):
    def test_ibs_gives_edges_and_both_directions(self):
        recording = recordings.Recording("zen2").ibs()
        recording.mmap("/no/such/program", 0x400000)
        for data in (TAKEN, TAKEN, TAKEN, TAKEN | MISPREDICTED, MISPREDICTED, TAKEN | RIP_INVALID):
            recording.op(0x400020, data=BRANCH | data, target=0x400010)
        path = self.write(recording.file())
        [edge] = self.json("report", path, "--view", "edges")["edges"]
        self.assertEqual([edge[key] for key in ("from", "to", "count", "mispredicted", "mispredicted_percent")],
                         ["0x20", "0x10", 4, 1, 25])
        [branch] = self.json("report", path, "--view", "branches")["branches"]
        self.assertEqual([branch[key] for key in ("taken", "not_taken", "mispredicted")], [4, 1, 2])

    def test_a_fused_pair_is_one_branch_at_either_address(self):
        listing = self.run_command(self.need("objdump"), "-d", "--no-show-raw-insn", surveys.busy()).stdout
        pair = re.search(r"(\w+):\t(?:cmp|test|sub) .*\n +(\w+):\tjn?e +(\w+)", listing)
        compare, jump, target = (int(address, 16) for address in pair.groups())
        recording = recordings.Recording("zen2").ibs()
        recording.mmap(surveys.busy(), 0x400000)
        for address, data in ((compare, TAKEN), (jump, TAKEN), (compare, TAKEN), (compare, 0)):
            recording.op(0x400000 + address, data=BRANCH | data, target=0x400000 + target)
        path = self.write(recording.file())
        [edge] = self.json("report", path, "--view", "edges")["edges"]
        self.assertEqual([edge[key] for key in ("from", "to", "count")], [hex(jump), hex(target), 3])
        [branch] = self.json("report", path, "--view", "branches")["branches"]
        self.assertEqual([branch[key] for key in ("address", "taken", "not_taken")], [hex(jump), 3, 1])

    def test_a_stack_drops_wrong_paths_and_pairs_that_do_not_join(self):
        predicted, mispredicted, wrong_path = 2, 1, 1 << 24
        recording = recordings.Recording().event(fields=recordings.BRANCH_STACK, branch_filter=9)
        recording.mmap("/no/such/program", 0x400000)
        # Oldest first: a loop from 0x10 to 0x40, whose branch at 0x20 skips to 0x30 once.
        history = [(0x40, 0x10, predicted), (0x20, 0x30, mispredicted), (0x38, 0x900, wrong_path),
                   (0x40, 0x10, predicted), (0x40, 0x10, predicted), (0x40, 0x80, predicted), (0x8, 0x10, 0)]
        recording.sample(0x400010, branches=[(0x400000 + a, 0x400000 + b, flags) for a, b, flags in history[::-1]])
        path = self.write(recording.file())
        view = self.json("report", path, "--view", "edges")
        self.assertEqual((view["wrong_path"], view["broken_pairs"]), (1, 1))
        self.assertEqual([(edge["from"], edge["to"], edge["count"], edge["mispredicted"]) for edge in view["edges"]],
                         [("0x40", "0x10", 3, 0), ("0x8", "0x10", 1, None), ("0x20", "0x30", 1, 1), ("0x40", "0x80", 1, 0)])
        first = self.json("report", path, "--view", "branches")["branches"][0]
        self.assertEqual((first["address"], first["taken"], first["not_taken"]), ("0x20", 1, 2))


if __name__ == "__main__":
    harness.main()
