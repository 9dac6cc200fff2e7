// The timeline: a lane for each thread.

const streamName = ([stream, cpu]) => (cpu === null ? `stream ${stream}` : `CPU ${cpu}`);
const streamColour = ([stream, cpu]) => `hsl(${70 + ((140 + (cpu ?? stream) * 83) % 220)} 48% 60%)`;

function laneBar({ cells, gaps }, legend) {
  const bar = element("div", { className: "lane" });
  const percent = (cell) => `${(100 * cell) / cells.length}%`;
  for (let start = 0, end = 0; start < cells.length; start = end) {
    while (end < cells.length && cells[end]?.[0] === cells[start]?.[0]) end++;
    if (!cells[start]) continue;
    const [title, background] = [streamName(cells[start]), streamColour(cells[start])];
    const stay = bar.appendChild(element("div", { title }));
    Object.assign(stay.style, { left: percent(start), width: percent(end - start), background });
    legend.set(title, background);
  }
  for (const [[cell, reason], times] of gaps) {
    const title = `${reason} × ${count(times)}`;
    bar.appendChild(element("div", { className: "gap", title })).style.left = percent(cell);
  }
  return bar;
}

function threadName(lane) {
  const severalRecordings = data.timeline.lanes.some((other) => other.recording !== lane.recording);
  return sentences(lane.names.join(", "), String(lane.tid ?? "[unknown]"), severalRecordings && `in ${lane.recording}`);
}

function showTimeline({ lanes, threads_left_out, gaps_left_out }) {
  find("#timeline .note").textContent = sentences(
    "Each thread along its own count of instructions: where it ran, and where its trace has gaps.",
    lanes.some((lane) => !lane.order_known) &&
      "For threads marked ?, nothing settles the order of their stays, so it is the file's.",
    threads_left_out && `Less busy threads not shown: ${count(threads_left_out)}.`,
    gaps_left_out && `Gaps that lie in none of these lanes: ${count(gaps_left_out)}.`,
  );
  const legend = new Map();
  for (const lane of lanes) {
    const name = sentences(threadName(lane), !lane.order_known && "?");
    const bar = laneBar(lane, legend);
    bar.style.width = `calc(${(100 * lane.instructions) / (lanes[0].instructions || 1)}% - 2px)`;
    find("#lanes").append(
      element("span", { className: "name", title: `${name}, process ${lane.pid ?? "unknown"}` }, name),
      element("span", { className: "number" }, count(lane.instructions)),
      bar,
    );
  }
  const keys = [...legend].sort(([a], [b]) => a.localeCompare(b, "en", { numeric: true }));
  showLegend("#timeline", [...keys, ["gap", "var(--gap)"]]);
}
