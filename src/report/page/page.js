"use strict";

const data = JSON.parse(document.getElementById("data").textContent);
const find = (selector) => document.querySelector(selector);

// Strings become text nodes, so a name can never be markup.
function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function numberFormat(digits, options) {
  const fixed = { minimumFractionDigits: digits, maximumFractionDigits: digits };
  return new Intl.NumberFormat("en", { ...fixed, ...options }).format;
}

const formats = {
  text: String,
  count: numberFormat(0),
  change: numberFormat(0, { signDisplay: "exceptZero" }),
  share: numberFormat(1, { style: "percent" }),
  growth: numberFormat(1, { style: "percent", signDisplay: "exceptZero" }),
  mean: numberFormat(1),
};
const { count, share } = formats;
const sentences = (...parts) => parts.filter(Boolean).join(" ");
const heat = (strength) => `rgb(var(--heat) / ${strength})`;

// Flame graph

function showFlame({ functions, frames, pruned, largest_pruned }) {
  find("#flame p.note").textContent = sentences(
    frames.length
      ? "Width is instructions, callees hang below, and each binary has its colour. Click a frame to zoom."
      : "No instruction was decoded.",
    pruned &&
      `The ${count(pruned)} smallest frames, of at most ${count(largest_pruned)} instructions each,` +
        " are folded into their callers; the tables count them.",
  );
  if (!frames.length) return;
  const nodes = frames.map(([, index, value]) => {
    const [name, binary] = functions[index];
    return { name, binary, value, children: [] };
  });
  frames.forEach(([parent], index) => index && nodes[parent].children.push(nodes[index]));

  const hues = [28, 205, 135, 48, 255, 5, 172, 85];
  const binaries = [...new Set(nodes.map((node) => node.binary).filter(Boolean))];
  const hueOf = new Map(binaries.map((binary, index) => [binary, hues[index % hues.length]]));
  function colour({ highlight, data: { name, binary } }) {
    if (highlight) return "#f07ce8";
    if (!binary) return "#c9ced6";
    const hash = [...name].reduce((sum, letter) => (sum * 31 + letter.codePointAt(0)) % 997, 0);
    return `hsl(${hueOf.get(binary) + (hash % 13) - 6} 62% ${69 + (hash % 13)}%)`;
  }
  const all = nodes[0].value;
  const amount = (value) => `${count(value)} instructions, ${share(value / all)}`;
  const [graph, search] = [find("#graph"), find("#search")];
  const chart = d3
    .flamegraph()
    .width(graph.clientWidth)
    .inverted(true)
    .sort(true)
    .minFrameSize(1)
    .transitionDuration(0)
    .resetHeightOnZoom(true)
    .setColorMapper(colour)
    .setLabelHandler(({ data: { name, binary, value } }) =>
      sentences(name, binary && `(${binary})`, amount(value)),
    )
    .setDetailsElement(find("#details"))
    // The library's own search takes a regular expression, which `operator[]` is not.
    .setSearchMatch(
      (frame, term) => term && frame.depth && frame.data.name.toLowerCase().includes(term),
    )
    .setSearchHandler((matches) => {
      const found = new Set(matches);
      const outermost = matches.filter((frame) => !found.has(nearest(frame.parent, found)));
      const total = outermost.reduce((sum, frame) => sum + frame.data.value, 0);
      find("#matched").textContent = search.value && `Matched ${amount(total)}`;
    });
  d3.select(graph).datum(nodes[0]).call(chart);
  search.oninput = () => chart.search(search.value.toLowerCase());
  find("#reset").onclick = () => chart.resetZoom();
  addEventListener("resize", () => chart.width(graph.clientWidth).update());
}

// The frame or its closest ancestor that is in the set, or else null.
function nearest(frame, set) {
  while (frame && !set.has(frame)) frame = frame.parent;
  return frame;
}

// Timeline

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

function showTimeline({ lanes, threads_left_out, gaps_left_out }) {
  find("#timeline .note").textContent = sentences(
    "Each thread along its own count of instructions: where it ran, and where its trace has gaps.",
    lanes.some((lane) => !lane.order_known) &&
      "For threads marked ?, nothing settles the order of their stays, so it is the file's.",
    threads_left_out && `Less busy threads not shown: ${count(threads_left_out)}.`,
    gaps_left_out && `Gaps that lie in none of these lanes: ${count(gaps_left_out)}.`,
  );
  const severalRecordings = lanes.some((lane) => lane.recording !== lanes[0].recording);
  const legend = new Map();
  for (const lane of lanes) {
    const name = sentences(
      lane.names.join(", "),
      String(lane.tid ?? "[unknown]"),
      !lane.order_known && "?",
      severalRecordings && `in ${lane.recording}`,
    );
    const bar = laneBar(lane, legend);
    bar.style.width = `calc(${(100 * lane.instructions) / (lanes[0].instructions || 1)}% - 2px)`;
    find("#lanes").append(
      element("span", { className: "name", title: `${name}, process ${lane.pid ?? "unknown"}` }, name),
      element("span", { className: "number" }, count(lane.instructions)),
      bar,
    );
  }
  const keys = [...legend].sort(([a], [b]) => a.localeCompare(b, "en", { numeric: true }));
  for (const [name, colour] of [...keys, ["gap", "var(--gap)"]]) {
    const swatch = element("i", { style: `background: ${colour}` });
    find("#timeline .legend").append(element("span", {}, swatch, name), " ");
  }
}

// Tables

const alignment = (format) => (format === "text" ? "text" : "number");

function tableCell(value, format) {
  const cell = element("td", { className: alignment(format) });
  if (value === null) return cell;
  cell.append(formats[format](value));
  if (format === "share") {
    cell.style.background = `linear-gradient(to right, ${heat(0.3)} ${100 * value}%, transparent 0)`;
  } else if (value && (format === "change" || format === "growth")) {
    cell.classList.add(value > 0 ? "worse" : "better");
  }
  return cell;
}

function sortableTable(columns, values) {
  const body = element("tbody", {});
  const rows = values.map((cells) => {
    const shown = cells.map((value, column) => tableCell(value, columns[column][1]));
    return { cells, node: body.appendChild(element("tr", {}, ...shown)) };
  });
  const headers = columns.map(([title, format], column) => {
    const header = element("th", { className: alignment(format) }, element("button", {}, title));
    const compare = format === "text" ? new Intl.Collator("en", { numeric: true }).compare : (a, b) => a - b;
    header.onclick = () => {
      const ascending = header.ariaSort ? header.ariaSort === "descending" : format === "text";
      headers.forEach((other) => (other.ariaSort = null));
      header.ariaSort = ascending ? "ascending" : "descending";
      rows.sort(({ cells: { [column]: a } }, { cells: { [column]: b } }) =>
        a === null || b === null ? (a === null) - (b === null) : compare(a, b) * (ascending ? 1 : -1),
      );
      rows.forEach((row) => body.append(row.node));
    };
    return header;
  });
  return element("table", {}, element("thead", {}, element("tr", {}, ...headers)), body);
}

function showSection({ id, title, note, columns, rows, left_out }) {
  const text = sentences(note, left_out && `Lesser rows not shown: ${count(left_out)}.`);
  find("#source").before(
    element(
      "section",
      { id },
      element("h2", {}, title),
      element("p", { className: "note" }, text),
      element("div", { className: "scroll" }, rows.length ? sortableTable(columns, rows) : "None."),
    ),
  );
}

// Annotated source

// A file longer than this shows only its hottest lines and their surroundings.
const MOST_LINES = 5000;
const CONTEXT = 3;

function shownLines(length, lines) {
  if (length <= MOST_LINES) return Array.from({ length }, (_, index) => index + 1);
  const shown = new Set();
  for (const [number, , instructions] of lines.toSorted((a, b) => b[2] - a[2])) {
    if (!instructions || shown.size >= MOST_LINES) break;
    const last = Math.min(number + CONTEXT, length);
    for (let near = Math.max(number - CONTEXT, 1); near <= last; near++) shown.add(near);
  }
  return [...shown].sort((a, b) => a - b);
}

function showFile({ text, lines }) {
  const texts = text.replace(/\r?\n$/, "").split(/\r?\n/);
  const counts = new Map(lines.map(([number, ...rest]) => [number, rest]));
  const most = lines.reduce((most, line) => Math.max(most, line[2]), 1);
  const body = element("tbody", {});
  let [previous, hottest] = [0, null];
  for (const number of shownLines(texts.length, lines)) {
    if (number > previous + 1) {
      body.append(element("tr", { className: "skipped" }, element("td", { colSpan: 4 }, "⋯")));
    }
    previous = number;
    const [executions = null, instructions = null] = counts.get(number) ?? [];
    const cells = [executions, instructions, number].map((value) => tableCell(value, "count"));
    const row = body.appendChild(element("tr", {}, ...cells, tableCell(texts[number - 1], "text")));
    if (executions === 0) row.className = "never";
    if (instructions) row.style.background = heat(0.05 + (0.45 * instructions) / most);
    if (instructions === most) hottest ??= row;
  }
  const titles = ["runs", "instructions", "line", ""];
  const head = element("tr", {}, ...titles.map((title) => element("th", { className: "number" }, title)));
  const view = find("#source .scroll");
  view.replaceChildren(element("table", {}, element("thead", {}, head), body));
  view.scrollTop = (hottest?.offsetTop ?? 0) - view.clientHeight / 2;
}

function showSources({ files, left_out }) {
  find("#source .note").textContent = sentences(
    files.length && "Warmer lines ran more instructions. Grey lines have code that never ran.",
    left_out && `Files not shown: ${count(left_out)}. If they are elsewhere, give --source-dir.`,
    !files.length && !left_out && "No binary that ran has a line table. Build with -g.",
  );
  const choice = find("#source select");
  choice.hidden = !files.length;
  for (const { path, instructions } of files) {
    choice.append(element("option", {}, `${path} (${count(instructions)} instructions)`));
  }
  choice.onchange = () => showFile(files[choice.selectedIndex]);
  if (files.length) showFile(files[0]);
}

document.title = `${data.title} · etm2parquet`;
find("h1").textContent = data.title;
find("#summary").textContent = data.summary;
data.sections.forEach(showSection);
showTimeline(data.timeline);
showSources(data.sources);
showFlame(data.flame);
for (const section of document.querySelectorAll("section")) {
  find("nav").append(element("a", { href: `#${section.id}` }, section.querySelector("h2").textContent));
}
