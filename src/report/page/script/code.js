// Source and disassembly, side by side. A link is a file and line, a listing, and an address.

// A file longer than this shows only its hottest lines and their surroundings.
const MOST_LINES = 5000;
const CONTEXT = 3;

const shown = { file: null, listing: null, lines: new Map(), instructions: [] };

function shownLines(length, lines, wanted) {
  if (length <= MOST_LINES) return Array.from({ length }, (_, index) => index + 1);
  const numbers = new Set();
  for (const [number, , instructions] of [[wanted, 0, 1], ...lines.toSorted((a, b) => b[2] - a[2])]) {
    if (!instructions || numbers.size >= MOST_LINES) break;
    const last = Math.min(number + CONTEXT, length);
    for (let near = Math.max(number - CONTEXT, 1); near <= last; near++) numbers.add(near);
  }
  return [...numbers].sort((a, b) => a - b);
}

const skipped = () => element("tr", { className: "skipped" }, element("td", { colSpan: 5 }, "⋯"));

function warm(row, amount, most) {
  if (!amount) return;
  row.className = "warm";
  row.style.background = heat(0.08 + (0.42 * amount) / most);
}

// Takes each column's title and format.
function fillPane(pane, columns, body) {
  const head = columns.map(([title, format]) => element("th", { className: alignment(format) }, title));
  const table = element("table", {}, element("thead", {}, element("tr", {}, ...head)), body);
  find(`${pane} .scroll`).replaceChildren(table);
}

// Marks these rows of a pane, and scrolls the pane to `centre`.
function mark(pane, rows, centre = rows[0]) {
  for (const row of document.querySelectorAll(`${pane} [aria-current]`)) row.ariaCurrent = null;
  for (const row of rows) row.ariaCurrent = "true";
  const view = find(`${pane} .scroll`);
  const top = centre?.offsetTop - view.scrollTop;
  if (top < 30 || top > view.clientHeight - 30) view.scrollTop = centre.offsetTop - view.clientHeight / 2;
}

function showFile(index, wanted) {
  const { path, text, lines } = data.sources.files[index];
  const texts = text.replace(/\r?\n$/, "").split(/\r?\n/);
  const counts = new Map(lines.map(([number, ...rest]) => [number, rest]));
  const [hottest, , most] = lines.reduce((best, line) => (line[2] > best[2] ? line : best));
  const body = element("tbody", {});
  Object.assign(shown, { file: index, lines: new Map() });
  let previous = 0;
  for (const number of shownLines(texts.length, lines, wanted ?? hottest)) {
    if (number > previous + 1) body.append(skipped());
    previous = number;
    const [executions = null, instructions = null] = counts.get(number) ?? [];
    const cells = [executions, instructions, number].map((value) => plainCell(value, "count"));
    const row = body.appendChild(element("tr", {}, ...cells, plainCell(texts[number - 1], "text")));
    if (executions === 0) row.className = "never";
    warm(row, instructions, most);
    row.onclick = () => chooseLine(data.files.indexOf(path), number);
    shown.lines.set(number, row);
  }
  fillPane("#source", [["runs"], ["instructions"], ["line"], ["", "text"]], body);
  find("#source select").selectedIndex = index;
  mark("#source", [], shown.lines.get(hottest));
}

function showListing(index) {
  const { binary, note, rows } = data.disassembly[index];
  const most = rows.reduce((most, row) => Math.max(most, row[1]), 1);
  const body = element("tbody", {});
  shown.listing = index;
  shown.instructions = rows.map(([address, executions, text, outcomes, at, followsOthers]) => {
    if (followsOthers) body.append(skipped());
    const line = plainCell(at && at[1], "count");
    if (at) line.title = `${data.files[at[0]]}:${at[1]}`;
    const texts = [address, text, outcomes].map((value) => plainCell(value, "text"));
    const row = body.appendChild(element("tr", {}, plainCell(executions, "count"), line, ...texts));
    if (!executions) row.className = "never";
    warm(row, executions, most);
    row.onclick = () => follow([at, index, address]);
    return { address: BigInt(`0x${address}`), executions, at, row };
  });
  fillPane("#code", [["runs"], ["line"], ["address", "text"], ["instruction", "text"], ["", "text"]], body);
  if (!rows.length) find("#code .scroll").replaceChildren();
  find("#code select").selectedIndex = index;
  find("#code .status").textContent = note ? `${binary}: ${note}.` : "";
  mark("#code", [], shown.instructions.find(({ executions }) => executions === most)?.row);
}

const isSameLine = (a, b) => a && b && a[0] === b[0] && a[1] === b[1];

// Shows the instructions of a source line: in the function that is shown, or else in the hottest.
function chooseLine(file, number) {
  const hasLine = ({ rows }) => rows.some((row) => isSameLine(row[4], [file, number]));
  const stays = shown.listing !== null && hasLine(data.disassembly[shown.listing]);
  const listing = stays ? shown.listing : data.disassembly.findIndex(hasLine);
  mark("#source", [shown.lines.get(number)]);
  if (listing >= 0) markInstructions(listing, [file, number], null);
  else mark("#code", []);
}

function markInstructions(listing, at, address) {
  if (listing !== shown.listing) showListing(listing);
  const pointed = address && shown.instructions.find((it) => it.address >= BigInt(`0x${address}`));
  const ofLine = shown.instructions.filter((it) => it === pointed || isSameLine(it.at, at));
  mark("#code", ofLine.map((it) => it.row), (pointed || ofLine[0])?.row);
}

// Empties a pane, so that it does not show something else than what was asked for.
function clearPane(pane, why) {
  find(`${pane} .status`).textContent = why;
  find(`${pane} .scroll`).replaceChildren();
  find(`${pane} select`).selectedIndex = -1;
}

function follow([at, listing, address]) {
  const file = at ? data.sources.files.findIndex(({ path }) => path === data.files[at[0]]) : -1;
  if (file < 0) {
    shown.file = null;
    clearPane("#source", at ? `${data.files[at[0]]}:${at[1]} is not in the page.` : "This code has no source line.");
  } else {
    if (file !== shown.file || !shown.lines.has(at[1])) showFile(file, at[1]);
    find("#source .status").textContent = "";
    mark("#source", [shown.lines.get(at[1])].filter(Boolean));
  }
  if (listing === null) {
    shown.listing = null;
    clearPane("#code", "This function is not among those in the page. See it with etm2parquet annotate.");
  } else {
    markInstructions(listing, at, address);
  }
}

function goTo(link) {
  follow(link);
  find("#panes").scrollIntoView();
  find("#code .scroll").focus({ preventScroll: true });
}

function showCode() {
  const { files, left_out } = data.sources;
  find("#source .note").textContent = sentences(
    files.length && "Instructions include those of library code that is inlined in the line.",
    left_out && `Files not shown: ${count(left_out)}. If they are elsewhere, give --source-dir.`,
    !files.length && !left_out && "No binary that ran has a line table. Build with -g.",
  );
  find("#code .note").textContent = data.disassembly.length
    ? "Click an instruction for its line, or a line for its instructions."
    : "No function to show.";
  for (const [pane, names, show] of [
    ["#source", files.map((file) => `${file.path} (${count(file.instructions)} instructions)`), showFile],
    ["#code", data.disassembly.map((code) => `${code.short ?? code.name} (${code.binary})`), showListing],
  ]) {
    const choice = find(`${pane} select`);
    choice.hidden = !names.length;
    if (!names.length) continue;
    choice.append(...names.map((name) => element("option", {}, name)));
    choice.onchange = () => {
      find(`${pane} .status`).textContent = "";
      show(choice.selectedIndex);
    };
    show(0);
    showLegend(pane, [["ran most", heat(0.5)], ["ran little", heat(0.1)], ["never ran", "var(--never)"]]);
    if (data.has_some_threads) find(`${pane} .note`).append(" The counts are those of all threads.");
  }
}
