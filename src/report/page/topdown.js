// Top-down: the verdict, then the bars. A bucket that was not measured is named as such, never drawn as zero.

const BUCKETS = [
  { key: "retiring", hue: 150, children: ["fastpath", "microcode"] },
  { key: "frontend", hue: 275, children: ["frontend_latency", "frontend_bandwidth"] },
  { key: "bad_speculation", hue: 350, children: ["mispredicts", "restarts"] },
  { key: "backend", hue: 28, children: ["core", "memory"] },
  { key: "smt_contention", hue: 205, children: [] },
  { key: "unattributed", hue: 0, grey: true, children: [] },
];

const TOPDOWN_KEYS = ["buckets", "level2", "partition"];

function bucketColour({ hue, grey }) {
  return grey ? { "--hue": hue, "--tint": "0%" } : { "--hue": hue };
}

function meaningOf(key, { partition }) {
  return partition && records(partition).find((row) => row.bucket === key)?.meaning;
}

function drawBucket(key, share, bucket, data) {
  const { hypothesis } = data, meaning = meaningOf(key, data);
  const width = Math.min(Math.max(share ?? 0, 0), 100) + "%";
  const row = el("div.bucket", { "data-bucket": key, style: bucketColour(bucket) },
    el("span", labelOf(key)),
    share == null ? el("span.number.muted", "not measured")
      : el("span.number", share.toFixed(1) + "%"),
    el("div.track", el("span", { style: { width } })),
    el("span.meaning", share != null && meaning));
  row.classList.toggle("child", key !== bucket.key);
  row.classList.toggle("hypothesis", key === hypothesis);
  return row;
}

// How far to trust the verdict: the model says so itself, and counters by what they leave out.
function confidenceOf({ confidence, evidence, partial, model_error_percent: error }) {
  if (confidence) {
    return [`${confidence} confidence`, confidence === "high",
      error == null ? "" : `The model's cycles are ${spell(Math.abs(error))}% ${error < 0 ? "under" : "over"} the timed run's.`];
  }
  const source = evidence === "given" ? "as given" : "from counters";
  return [partial ? `${source}, in part` : source, !partial, partial ? "Some buckets were not measured." : ""];
}

function drawVerdict(data) {
  const { hypothesis: key, speedup_ceiling: speedup, ipc, ipc_ceiling: ceiling, ipc_limit: limit } = data;
  const share = data.buckets[key] ?? data.level2?.[key], [trust, isHigh, why] = confidenceOf(data);
  const most = ceiling == null ? speedup : Math.min(ceiling, Math.max(limit ?? Infinity, ipc)) / ipc;
  const headline = key ? `Hypothesis: ${labelOf(key)}, with ${share.toFixed(1)}% of slots`
    : `No hypothesis: ${data.consistent ? "the evidence supports none" : "the counts are inconsistent"}`;
  const place = data.lines && records(data.lines).find((row) => row.bucket === key);
  const point = (label, ...content) => el("div", el("dt", label), el("dd", content));
  return el("section.card.verdict", { "aria-label": "Verdict" },
    el("h2", headline), key && el("p.lead", meaningOf(key, data)),
    el("dl.points",
      point("Confidence", el(isHigh ? "span.badge.good" : "span.badge.warn", trust), why),
      data.experiment && point("Next step", el("strong", data.experiment)),
      place && point("Largest place", el("span.code", drawName(place.function ?? "?")),
        place.file && ` at ${placeOf(place)}`, `, ${spell(place.percent)}% of slots`),
      key && most != null && point("Upper bound", `${spell(Number(most.toPrecision(3)))} times as fast, if all of those slots retired`),
      data.notes.length > 0 && point("Bear in mind", el("ul", data.notes.map((note) => el("li", note))))));
}

function drawTopdown(data) {
  const { buckets, level2, consistent } = data;
  const stack = BUCKETS.filter(({ key }) => buckets[key] > 0).map((bucket) => {
    const share = buckets[bucket.key], text = `${labelOf(bucket.key)} ${share.toFixed(1)}%`;
    return el("span.clip", { title: text, style: { ...bucketColour(bucket), flex: share } },
      share >= 6 && (share >= 18 ? text : labelOf(bucket.key)));
  });
  const rows = BUCKETS.map((bucket) => [
    drawBucket(bucket.key, buckets[bucket.key], bucket, data),
    ...bucket.children.filter((key) => level2?.[key] != null)
      .map((key) => drawBucket(key, level2[key], bucket, data)),
  ]);
  // One bar for the whole would rescale counts that do not add up.
  const whole = consistent === false
    ? el("p.warning", "These figures contradict each other. They are shown as they are, not rescaled.")
    : el("div.stack", { "aria-hidden": true }, stack);
  return card("Dispatch slots", data.source ? `percent of all slots, from ${data.source}` : "", null,
    el("div.body", whole, el("div.buckets", rows)));
}
