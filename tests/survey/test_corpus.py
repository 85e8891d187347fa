"""Other people's recordings and published IBS registers."""

import collections
import csv
import re
import struct

import harness
import recordings
import surveys


def rows_of(path):
    with open(path, newline="") as file:
        return list(csv.DictReader(file, delimiter="\t"))


def fields(text):
    """Names and values. The words after a DataSrc's number differ between versions of perf."""
    return dict(re.findall(r"([A-Z]\w+) +(\d+(?:[KMG]B)?)", re.sub(r"(DataSrc \d+)=.*", r"\1", text)))


class Corpus(surveys.Case):
    def test_every_recording_gives_its_count(self):
        folder = self.need_corpus() / "perf-data"
        rows = rows_of(folder / "expected.tsv")
        self.assertTrue(rows)
        for row in rows:
            with self.subTest(row["file"]):
                summary = self.json("report", folder / row["file"])
                self.assertEqual((summary["samples"], summary["truncated"]), (int(row["samples"]), False))
                self.assertEqual(sum(event["samples"] for event in summary["events"]), summary["samples"])

    def test_modules_agree_with_perf(self):
        folder = self.need_corpus() / "perf-data"
        compared = 0
        for row in rows_of(folder / "expected.tsv"):
            theirs = self.perf_counts(folder / row["file"], "dso")
            if theirs is None:
                continue
            compared += 1
            expected = collections.Counter()
            for name, count in theirs.items():
                expected[re.sub(r"^(\[JIT\] tid \d+|perf-\d+\.map)$", "[anon]", name)] += count
            with self.subTest(row["file"]):
                self.assertEqual(self.shares(folder / row["file"], key="module"), expected)
        self.assertGreaterEqual(compared, 30)

    def test_edges_of_a_zen_4_branch_stack_agree_with_perf(self):
        path = self.need_corpus() / "perf-data/quipper/perf.data.branch_stack_spec"
        script = self.perf("script", "-f", "-i", path, "-F", "brstack").stdout
        theirs = collections.Counter(re.findall(r"(0x\w+)/(0x\w+)/", script))
        view = self.json("report", path, "--view", "edges")
        ours = collections.Counter({(edge["from"], edge["to"]): edge["count"] for edge in view["edges"]})
        self.assertFalse(ours - theirs)
        self.assertEqual(ours.total() + view["wrong_path"], theirs.total())

    def test_published_registers(self):
        places = {"ibs_op_ctl": 0, "IbsOpRip": 1, "ibs_op_data": 2, "ibs_op_data2": 3, "ibs_op_data3": 4,
                  "IbsDCLinAd": 5, "IbsDCPhysAd": 6,
                  "ibs_fetch_ctl": 0, "IbsFetchLinAd": 1, "IbsFetchPhysAd": 2, "ic_ibs_ext_ctl": 3}
        samples = collections.defaultdict(list)
        for row in rows_of(self.need_corpus() / "ibs/registers.tsv"):
            samples[row["sample"]].append(row)
        for name, rows in samples.items():
            unit = "fetch" if name.endswith("fetch") else "op"
            registers = [0] * (4 if unit == "fetch" else 8)
            for row in rows:
                registers[places[row["register"]]] = int(row["hex"], 16)
            recording = recordings.Recording("zen4" if row["cpu"].startswith("Zen 4") else "zen2").ibs(unit)
            recording.sample(0, registers=registers)
            dump = self.zenscope("dump", self.write(recording.file())).stdout
            for row in rows:
                with self.subTest(f"{name} {row['register']}"):
                    line = re.search(rf"^{row['register']}:\t{row['hex']}(.*)", dump, re.M)
                    self.assertEqual(fields(line[1]), fields(row["published_decode"]))

    def test_a_whole_record_from_genoa(self):
        record = bytes.fromhex((self.need_corpus() / "ibs/genoa-l3missonly-sample-record.hex").read_text())
        recording = recordings.Recording("zen4").ibs(config=1 << 16)
        name, attr, _ = recording.events[0]
        layout = recordings.IP | recordings.TID | recordings.TIME | recordings.ID | recordings.CPU | recordings.RAW
        recording.events[0] = (name, attr[:24] + struct.pack("<Q", layout) + attr[32:], layout)
        recording.records.append(record)
        view = self.json("report", self.write(recording.file()), "--view", "memory")
        self.assertEqual([(row["source"], row["mean_latency"]) for row in view["sources"]], [("DRAM", 476)])
        self.assertEqual([(row["pid"], row["address"], row["physical"], row["page_size"]) for row in view["pages"]],
                         [(None, "0xffff899f40000000", "0x11f40000000", 1 << 30)])


if __name__ == "__main__":
    harness.main()
