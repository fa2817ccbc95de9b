// How numbers and names are shown. Names come from users' files, so none is ever parsed as HTML.

const { document } = globalThis;

export const byId = (id) => document.getElementById(id);

/** A new element. Strings among its children become text nodes. */
export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/** A table's row of column headings. */
export function headings(...contents) {
  return element("tr", {}, ...contents.map((content) => element("th", { scope: "col" }, content)));
}

/** A row of the table of files or of clusters, which begins with the group's colour and label. */
export function groupRow(label, name, color, onclick, cells) {
  const swatch = element("i", { className: "swatch" });
  swatch.style.background = color;
  const button = element("button", { title: `Select ${name}` }, swatch, label);
  return element("tr", { onclick }, element("th", { scope: "row" }, button), ...cells);
}

/** A name for plotly.js, which would act on the tags and entities in it. */
export function plotlyText(name) {
  return name.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
}

const numberFormat = (options) => new Intl.NumberFormat("en-US", options).format;
const tenths = numberFormat({ minimumFractionDigits: 1, maximumFractionDigits: 1 });
const twoDigits = numberFormat({ maximumSignificantDigits: 2 });

export const NO_NUMBER = "–";
export const formatCount = numberFormat({ maximumFractionDigits: 0 });
export const formatCompact = numberFormat({ notation: "compact", maximumSignificantDigits: 3 });

export function counted(count, noun) {
  return `${formatCount(count)} ${noun}${count === 1 ? "" : "s"}`;
}

export function formatPercent(part, whole) {
  if (!whole) return NO_NUMBER;
  const percent = (100 * part) / whole;
  return `${percent < 1 ? twoDigits(percent) : tenths(percent)}%`;
}

/** A channel's value, with the digits that tell values apart within that channel's range. */
export function formatValue(value, { colorRange: [low, high] }) {
  if (Number.isNaN(value)) return NO_NUMBER;
  if (high - low >= 1000) return formatCompact(Math.round(value) + 0);
  const decimals = Math.max(0, Math.min(8, Math.ceil(Math.log10(20 / (high - low)))));
  return Number(value.toFixed(decimals)).toFixed(decimals); // twice, so that -0.0 loses its sign
}
