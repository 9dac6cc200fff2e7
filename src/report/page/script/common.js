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
  id: String,
  change: numberFormat(0, { signDisplay: "exceptZero" }),
  share: numberFormat(1, { style: "percent" }),
  growth: numberFormat(1, { style: "percent", signDisplay: "exceptZero" }),
  mean: numberFormat(1),
};
const { count, share } = formats;
const sentences = (...parts) => parts.filter(Boolean).join(" ");
const heat = (strength) => `color-mix(in srgb, var(--heat) ${100 * strength}%, var(--card))`;

// Takes each key's name and colour.
function showLegend(section, keys) {
  const swatch = (colour) => element("i", { style: `background: ${colour}` });
  const shown = keys.flatMap(([name, colour]) => [element("span", {}, swatch(colour), name), " "]);
  find(`${section} .legend`).replaceChildren(...shown);
}

// A name as it is shown: shortened, unless whole names are asked for.
const shownName = ({ name, short }) => (find("#whole").checked ? name : (short ?? name));

const alignment = (format) => (format === "text" ? "text" : "number");
const plainCell = (value, format) =>
  element("td", { className: alignment(format) }, value === null ? "" : formats[format](value));
