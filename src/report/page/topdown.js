// The top-down bars. A bucket that was not measured is named as such, never drawn as zero.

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

function drawBucket(key, share, bucket, { hypothesis, partition }) {
  const meaning = partition && records(partition).find((row) => row.bucket === key)?.meaning;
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
    ? el("p.warning", "These figures contradict each other, so they support no hypothesis.")
    : el("div.stack", { "aria-hidden": true }, stack);
  return card("Dispatch slots", data.source ? `percent of all slots, from ${data.source}` : "", null,
    el("div.body", whole, el("div.buckets", rows)));
}
