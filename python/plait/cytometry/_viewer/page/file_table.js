// The selection's count in each file. In a sample, it also estimates the count in the whole file.

import { groupColor } from "viewer/colorings.js";
import { allEvents, fileLabels, fileOf, files, isSample } from "viewer/events.js";
import { countByGroup, countInterval } from "viewer/statistics.js";
import {
  byId,
  element,
  formatCount,
  formatPercent,
  groupRow,
  headings,
  NO_NUMBER,
} from "viewer/text.js";

const shownOf = countByGroup(allEvents, fileOf, files.length);
const COLUMNS = isSample
  ? ["File", "Events", "Shown", "Selected", "Share", "In whole file (95%)"]
  : ["File", "Events", "Selected", "Share"];

function wholeFile(selected, shown, total) {
  if (shown === total) return formatCount(selected);
  if (!shown) return "unknown";
  return countInterval(selected, shown, total).map(formatCount).join(" to ");
}

function cells(total, shown, selected, estimate, hasSelection) {
  const sizes = isSample ? [total, shown] : [total];
  const results = [formatCount(selected), formatPercent(selected, shown)];
  if (isSample) results.push(estimate);
  const texts = [...sizes.map(formatCount), ...results.map((t) => (hasSelection ? t : NO_NUMBER))];
  return texts.map((text) => element("td", {}, text));
}

/** Fills the table. A click on a file's row calls `pickFile(file, click)`. */
export function showFiles(chosen, pickFile) {
  const hasSelection = chosen.length > 0;
  const selectedOf = countByGroup(chosen, fileOf, files.length);
  const rows = files.map(({ name, total }, file) => {
    const [selected, shown] = [selectedOf[file], shownOf[file]];
    const numbers = cells(total, shown, selected, wholeFile(selected, shown, total), hasSelection);
    return groupRow(
      fileLabels[file],
      name,
      groupColor(file),
      (click) => pickFile(file, click),
      numbers,
    );
  });
  byId("files").replaceChildren(
    element("thead", {}, headings(...COLUMNS)),
    element("tbody", {}, ...rows),
  );
}
