// The slowest calls, each of which leads to its place in the timeline.

const MOST_SLOW_CALLS = 100;

function durationColumn(label, value, minor) {
  return { label, value, minor, numeric: true, cell: (call) => el("td.number", duration(value(call))) };
}

function causeOf({ cause, activity, cause_ns: lost }, sign) {
  return el("td.name", lost > 0 && [el("strong", `${sign}${duration(lost)} ${activity}`), " in ", drawStack(cause)]);
}

// Of the function that was traced or asked for, as `--view slowest` ranks them, with their causes.
function drawSlowest(data, timeline) {
  const calls = records(data.slowest).map((call) =>
    ({ ...call, start: call.start_ns, end: call.start_ns + call.wall_ns }));
  const isSelection = data.kept_calls != null;
  const table = new Table([
    { label: "call", numeric: true, value: (call) => call.call },
    { label: "thread", numeric: true, minor: true, value: (call) => call.thread },
    durationColumn("start", (call) => call.start, true),
    durationColumn("time", (call) => call.own_ns),
    durationColumn("in system calls", (call) => call.syscall_ns, true),
    calls.some((call) => call.suspended_ns) && durationColumn("suspended", (call) => call.suspended_ns, true),
    durationColumn("tracer's pauses", (call) => call.tracer_ns, true),
    { label: "instructions", numeric: true, minor: true, value: (call) => call.instructions },
    {
      label: isSelection ? "most time" : "beyond the median call", value: (call) => call.cause,
      cell: (call) => causeOf(call, isSelection ? "" : "+"),
    },
  ].filter(Boolean), calls, (call) => {
    table.mark(call);
    timeline.visit(call);
  }, () => timeline.view.focus());
  const marks = [["median", data.median_ns], ["99th percentile", data.p99_ns], ["longest", data.max_ns]]
    .filter(([, ns]) => ns != null).map(([label, ns]) => `${label} ${duration(ns)}`);
  const node = card("Slowest calls", `${plural(data.calls, "call")} of ${data.function}: ${marks.join(", ")}`,
    null, table.node);
  node.classList.add("slowest");
  return node;
}

// With no such function, of whichever is chosen on the page, from the calls that the timeline has.
class ChosenCalls {
  constructor(timeline) {
    this.timeline = timeline;
    this.about = el("span.about");
    this.node = card("Slowest calls", this.about, null, el("div"));
    this.node.classList.add("slowest", "of-chosen");
  }

  show(fn) {
    const { timeline } = this, kind = timeline.kinds.findIndex((one) => one.fn === fn);
    const { best, count, median } = rankCalls(timeline.tracks, kind, MOST_SLOW_CALLS);
    this.about.textContent = visible(this.caption(fn, timeline.kinds[kind], count, median));
    const table = new Table([
      durationColumn("time", (call) => call.own),
      durationColumn("tracer's pauses", (call) => call.end - call.start - call.own, true),
      durationColumn("start", (call) => call.start),
      { label: "thread", numeric: true, minor: true, value: (call) => call.track.thread },
      { label: "called from", value: (call) => this.callerOf(call), cell: (call) => el("td.name", drawName(this.callerOf(call))) },
    ], best, (call) => {
      table.mark(call);
      timeline.visit(call);
    }, () => timeline.view.focus());
    this.node.lastChild.replaceWith(table.node);
  }

  caption(fn, kind, count, median) {
    const name = fitName(fn.name, 60), which = this.timeline.shortest ? " long enough to be drawn" : "";
    if (fn.inlined) return `${name} was inlined, so it has no calls to time. Choose another function.`;
    if (kind?.suspends) {
      return `Not whole calls: ${name} gets suspended, and these are the stretches between, ${spell(count)} in all. ` +
        "For its calls, report again with --function.";
    }
    return `${plural(count, "call")} of ${name}${which}` +
      `${count && !which ? `: median ${duration(median)}` : ""}. Choose another function for its calls.`;
  }

  callerOf({ track, depth, start }) {
    const caller = depth > 1 && sliceAt(track, depth - 1, track.lanes[depth - 1].after(start));
    return caller ? this.timeline.kinds[caller.kind].name : "";
  }
}
