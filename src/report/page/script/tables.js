// The tables, which sort by any column.

// What the baseline lacks has grown without measure.
const NEW = "new";

function nameCell(value) {
  const text = element(value.link ? "a" : "span", { className: "name", title: value.name }, shownName(value));
  text.value = value;
  if (value.link) {
    text.href = "#panes";
    text.onclick = (event) => {
      event.preventDefault();
      event.stopPropagation();
      goTo(value.link);
    };
  }
  return element("td", { className: "text" }, text);
}

function tableCell(value, format) {
  if (value?.name !== undefined) return nameCell(value);
  if (value === NEW && format === "growth") return element("td", { className: "number worse" }, NEW);
  const cell = plainCell(value, format);
  if (value && format === "share") {
    cell.style.background = `linear-gradient(to right, ${heat(0.3)} ${100 * value}%, transparent 0)`;
  } else if (value && (format === "change" || format === "growth")) {
    cell.classList.add(value > 0 ? "worse" : "better");
  }
  return cell;
}

function sortableTable(columns, values) {
  const body = element("tbody", {});
  const key = (value, format) => (value === NEW && format === "growth" ? Number.MAX_VALUE : (value?.name ?? value));
  const rows = values.map((cells) => {
    const node = element("tr", {}, ...cells.map((value, column) => tableCell(value, columns[column][1])));
    const link = cells.find((value) => value?.link)?.link;
    // A click that ends a selection of text is no choice of the row.
    if (link) node.onclick = () => getSelection().isCollapsed && goTo(link);
    return { keys: cells.map((value, column) => key(value, columns[column][1])), node };
  });
  const isNew = (row) => row.keys.includes(Number.MAX_VALUE);
  rows.sort((a, b) => isNew(b) - isNew(a)).forEach((row) => body.append(row.node));
  const headers = columns.map(([title, format], column) => {
    const header = element("th", { className: alignment(format) }, element("button", {}, title));
    const compare = format === "text" ? new Intl.Collator("en", { numeric: true }).compare : (a, b) => a - b;
    header.onclick = () => {
      const ascending = header.ariaSort ? header.ariaSort === "descending" : format === "text";
      headers.forEach((other) => (other.ariaSort = null));
      header.ariaSort = ascending ? "ascending" : "descending";
      rows.sort(({ keys: { [column]: a } }, { keys: { [column]: b } }) =>
        a === null || b === null ? (a === null) - (b === null) : compare(a, b) * (ascending ? 1 : -1),
      );
      rows.forEach((row) => body.append(row.node));
    };
    return header;
  });
  return element("table", {}, element("thead", {}, element("tr", {}, ...headers)), body);
}

function tableSection({ id, title, note, columns, rows, left_out }) {
  const hasNew = rows.some((row) => row.some((value, column) => value === NEW && columns[column][1] === "growth"));
  const text = sentences(note, hasNew && "New ones come first.", left_out && `Lesser rows not shown: ${count(left_out)}.`);
  const isShown = (_, column) => columns[column][1] !== "text" || rows.some((row) => row[column] !== null);
  const table = rows.length ? sortableTable(columns.filter(isShown), rows.map((row) => row.filter(isShown))) : "None.";
  return element(
    "section",
    { id, className: "table" },
    element("div", { className: "heading" }, element("h2", {}, title), element("span", { className: "scope" })),
    element("p", { className: "note" }, text),
    element("div", { className: "scroll" }, table),
  );
}

function showNames() {
  document.body.classList.toggle("whole", find("#whole").checked);
  for (const text of document.querySelectorAll("td .name")) text.textContent = shownName(text.value);
}
