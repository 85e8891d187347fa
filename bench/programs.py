"""Debian's programs, each at ordinary work for a second or so, and the files that they work on."""

import random
import shutil
import subprocess
from pathlib import Path

from measure import ROOT, SCRATCH, Command, run

SOURCES = ROOT / "bench" / "workloads" / "programs"

PYTHON = """
import json, re
counts = {}
for word in open("text").read(7_000_000).split():
    counts[word] = counts.get(word, 0) + len(re.sub("[aeiou]", "", word))
print(len(json.dumps(sorted(counts.items()))))
"""

SQL = """
create table t(a, b);
with n(i) as (select 1 union all select i + 1 from n where i < 1000000)
  insert into t select i * 7919 % 100003, printf('%x', i * i) from n;
create index by_a on t(a);
select count(*), max(n) from (select count(distinct b) n from t group by a % 1000);
"""

C = """
#define STB_TRUETYPE_IMPLEMENTATION
#include <stb/stb_truetype.h>
"""

CXX = """
#include <algorithm>
#include <map>
#include <sstream>
#include <string>
#include <vector>
std::string top(std::istream &in) {
    std::map<std::string, int> counts;
    for (std::string word; in >> word;) counts[word]++;
    std::vector<std::pair<std::string, int>> all(counts.begin(), counts.end());
    std::stable_sort(all.begin(), all.end(), [](auto &a, auto &b) { return a.second > b.second; });
    std::ostringstream out;
    for (auto &[word, n] : all) out << word << ' ' << n << '\\n';
    return out.str();
}
"""


def write_texts() -> list[str]:
    """Words that are as frequent as those of a language."""
    seeded = random.Random(1)
    words = ["".join(seeded.choices("etaoinshrdlucmfw", k=seeded.randint(2, 9))) for _ in range(20000)]
    picks = seeded.choices(words, [1 / rank for rank in range(1, len(words) + 1)], k=4_000_000)
    lines = [" ".join(picks[i:i + 4]) + "\n" for i in range(0, len(picks), 4)]
    for name, share in ("text", 1), ("half", 2), ("quarter", 4), ("eighth", 8):
        (SCRATCH / name).write_text("".join(lines[:len(lines) // share]))
    return lines


def write_history(lines: list[str]) -> None:
    """A repository in which each commit changes a few lines of one of twenty files."""
    seeded = random.Random(2)
    files = [lines[i * 2000:(i + 1) * 2000] for i in range(20)]
    stream = []
    for number in range(2000):
        changed = seeded.randrange(len(files))
        for _ in range(8):
            files[changed][seeded.randrange(2000)] = seeded.choice(lines)
        text = "".join(files[changed])
        stream.append(f"commit refs/heads/main\ncommitter bench <> {number} +0000\ndata 0\n"
                      f"M 644 inline file{changed}\ndata {len(text)}\n{text}\n")
    shutil.rmtree(SCRATCH / "history", ignore_errors=True)
    run(["git", "init", "--bare", "-b", "main", "history"])
    subprocess.run(["git", "-C", SCRATCH / "history", "fast-import", "--quiet"],
                   input="".join(stream), text=True, check=True)


def prepare() -> None:
    SCRATCH.mkdir(parents=True, exist_ok=True)
    write_history(write_texts())
    (SCRATCH / "fonts.c").write_text(C)
    (SCRATCH / "words.cc").write_text(CXX)
    run(["javac", "-d", ".", SOURCES / "Words.java"])


def commands() -> dict[str, Command]:
    """They run in the scratch folder, after prepare()."""
    go_sources = Path(subprocess.check_output(["go", "env", "GOROOT"], text=True).strip()) / "src"
    return {
        "gcc -O2": ["gcc", "-O2", "-c", "fonts.c"],
        "g++ -O2": ["g++", "-O2", "-c", "words.cc"],
        "clang -O2": ["clang", "-O2", "-c", "fonts.c"],
        "perl": ["perl", SOURCES / "words.pl", "eighth"],
        "ruby": ["ruby", SOURCES / "words.rb", "quarter"],
        "lua": ["lua5.4", SOURCES / "words.lua", "quarter", 1],
        "python3": ["/usr/bin/python3", "-c", PYTHON],
        "node": ["node", SOURCES / "words.js", "half"],
        "java": ["java", "Words", "half"],
        "luajit": ["luajit", SOURCES / "words.lua", "half", 1],
        "gofmt": ["gofmt", *(go_sources / name for name in ("net", "crypto", "math"))],
        "git log -p": ["git", "-C", "history", "log", "-p"],
        "xz": ["xz", "-T1", "-c", "eighth"],
        "ffmpeg": ["ffmpeg", "-f", "lavfi", "-i", "testsrc2=size=640x360:duration=6", "-threads", 1,
                   "-c:v", "libx264", "-f", "null", "-"],
        "sqlite3": ["sqlite3", ":memory:", SQL],
    }
