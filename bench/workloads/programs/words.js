// Indexes words by line, and sends the index through JSON.
const lines = require("fs").readFileSync(process.argv[2], "utf8").split("\n");
const index = new Map();
lines.forEach((line, number) => {
  for (const word of line.split(" ")) {
    const stem = word.replace(/[aeiou]+$/, "");
    if (!index.has(stem)) index.set(stem, { stem, lines: [] });
    index.get(stem).lines.push(number);
  }
});
const ranked = [...index.values()].sort((a, b) => b.lines.length - a.lines.length);
console.log(JSON.parse(JSON.stringify(ranked)).length);
