// Saves a selection as CSV, with a row for each event in the order of the files.

import * as events from "viewer/events.js";
import { element } from "viewer/text.js";

/** A name, quoted if need be. An apostrophe precedes what a spreadsheet would evaluate. */
function textCell(name) {
  const text = /^(\s*[=+\-@]|[\t\r])/.test(name) ? `'${name}` : name;
  return /[,;"\t\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

/** Nine digits give the same float32 back. */
function numberCell(value) {
  return Number.isNaN(value) ? "" : Number(value.toPrecision(9));
}

function lines(chosen) {
  const { channels, clusterCount, clusterOf, eventOf, fileOf, x, y } = events;
  const own = ["file", "event", "x", "y", ...(clusterCount ? ["cluster"] : [])];
  const names = channels.map(({ name }) => (own.includes(name) ? `${name} (channel)` : name));
  const fileCells = events.files.map(({ name }) => textCell(name));
  const ordered = [...chosen].sort((a, b) => fileOf[a] - fileOf[b] || eventOf[a] - eventOf[b]);
  const row = (event) => [
    fileCells[fileOf[event]],
    eventOf[event],
    numberCell(x[event]),
    numberCell(y[event]),
    ...(clusterCount ? [clusterOf[event]] : []),
    ...channels.map(({ values }) => numberCell(values[event])),
  ];
  const line = (cells) => `${cells.join()}\n`;
  return [line([...own, ...names].map(textCell)), ...ordered.map((event) => line(row(event)))];
}

export function saveCsv(chosen) {
  const href = URL.createObjectURL(new Blob(lines(chosen), { type: "text/csv" }));
  const download = events.isSample ? "selection-of-sample.csv" : "selection.csv";
  element("a", { href, download }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000); // the browser reads it after this returns
}
