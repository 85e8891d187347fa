// The slowest calls, each of which leads to its place in the timeline.

const MOST_SLOW_CALLS = 100;

function durationColumn(label, value, minor) {
  return { label, value, minor, numeric: true, cell: (call) => el("td.number", duration(value(call))) };
}

function causeOf({ cause, activity, cause_ns: lost }) {
  return el("td.name", lost > 0 && [el("strong", `+${duration(lost)} ${activity}`), " in ", drawStack(cause)]);
}

// Of the function that was traced or asked for, as `--view slowest` ranks them, with their causes.
function drawSlowest(data, timeline) {
  const calls = records(data.slowest).map((call) =>
    ({ ...call, start: call.start_ns, end: call.start_ns + call.wall_ns }));
  const table = new Table([
    { label: "call", numeric: true, value: (call) => call.call },
    { label: "thread", numeric: true, minor: true, value: (call) => call.thread },
    durationColumn("start", (call) => call.start, true),
    durationColumn("time", (call) => call.own_ns),
    durationColumn("in system calls", (call) => call.syscall_ns, true),
    durationColumn("tracer's pauses", (call) => call.tracer_ns, true),
    { label: "instructions", numeric: true, minor: true, value: (call) => call.instructions },
    { label: "beyond the median call", value: (call) => call.cause, cell: causeOf },
  ], calls, (call) => {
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
    const name = fitName(fn.name, 60), which = timeline.shortest ? " long enough to be drawn" : "";
    this.about.textContent = visible(`${plural(count, "call")} of ${name}${which}` +
      `${count && !which ? `: median ${duration(median)}` : ""}. Choose another function for its calls.`);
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

  callerOf({ track, depth, start }) {
    const caller = depth > 1 && sliceAt(track, depth - 1, track.lanes[depth - 1].after(start));
    return caller ? this.timeline.kinds[caller.kind].name : "";
  }
}
