// Holds the page's state, a colouring and a selection, and joins the controls to the panels.

import { byCluster, byDensity, byFile, byMarker } from "viewer/colorings.js";
import { saveCsv } from "viewer/csv.js";
import * as events from "viewer/events.js";
import { showFiles } from "viewer/file_table.js";
import { drawHeatMap, showInHeatMap } from "viewer/heat_map.js";
import { drawHistograms, showInHistograms } from "viewer/histograms.js";
import * as map from "viewer/map.js";
import { combined, lassoed, NOTHING } from "viewer/selection.js";
import { byId, counted, element, formatCount, formatPercent, formatValue } from "viewer/text.js";

const { document } = globalThis;
const HINT =
  "Scroll to zoom. Click a file or cluster to select it. Shift adds, and Alt takes away.";

const shown = events.allEvents.length;
const overviews = [...(events.clusterCount ? [byCluster] : []), byDensity, byFile];
const colorings = [...overviews, ...byMarker];

let coloring = colorings[0];
let selection = NOTHING;

function describeEvents() {
  const { channels, clusterCount, files, isSample, seed, title, totalEvents } = events;
  if (title) document.title = byId("title").textContent = title;
  byId("summary").textContent = [
    `${counted(totalEvents, "event")} in ${counted(files.length, "file")}`,
    counted(channels.length, "marker"),
    ...(clusterCount ? [counted(clusterCount, "cluster")] : []),
  ].join(" · ");
  byId("all-events").textContent = isSample ? "All shown events" : "All events";
  byId("sample").hidden = !isSample;
  byId("sample").textContent = `This page shows a random sample of ${formatCount(shown)} of the ` +
    `${formatCount(totalEvents)} events (seed ${seed}). Counts, histograms and the saved CSV ` +
    "hold only those. A count in a whole file is an estimate.";
}

function describePointed(event) {
  if (event === null) {
    byId("pointed").textContent = HINT;
    return;
  }
  const parts = [events.files[events.fileOf[event]].name, `event ${events.eventOf[event]}`];
  if (events.clusterOf[event] >= 0) parts.push(`cluster ${events.clusterOf[event]}`);
  const channel = events.channels[byMarker.indexOf(coloring)];
  if (channel) parts.push(`${channel.name}: ${formatValue(channel.values[event], channel)}`);
  byId("pointed").textContent = parts.join(" · ");
}

function describeUnseen(outOfView) {
  const unplaced = events.x.filter(Number.isNaN).length;
  byId("unseen").textContent = [
    ...(outOfView ? [`${counted(outOfView, "event")} out of view`] : []),
    ...(unplaced ? [`${counted(unplaced, "event")} without a position`] : []),
  ].join(" · ");
}

function describeSelection() {
  const { length } = selection.events;
  const noun = events.isSample ? "sampled event" : "event";
  byId("selected").textContent = length
    ? `${counted(length, noun)} selected (${formatPercent(length, shown)})`
    : "Draw around events to select them";
  byId("clear").disabled = byId("save-csv").disabled = !length;
  showFiles(selection.events, (file, click) => pickGroup(events.fileOf, file, click));
  showInHistograms(selection.events);
  showInHeatMap(selection.events);
}

function select(choice, keys = {}) {
  selection = combined(selection, choice, keys);
  if (!selection.events.length) selection = NOTHING;
  map.showOnMap(selection);
  describeSelection();
}

function pickGroup(groupOf, group, click) {
  select({ events: events.membersOf(groupOf, group), outlines: [] }, click);
}

function recolor(chosen) {
  coloring = chosen;
  byId("coloring").selectedIndex = colorings.indexOf(coloring);
  for (const button of document.querySelectorAll("[data-channel]")) {
    button.setAttribute("aria-pressed", byMarker[button.dataset.channel] === coloring);
  }
  map.colorMap(coloring);
}

function connectControls() {
  const options = (list) => list.map(({ name }) => element("option", {}, name));
  const markers = element("optgroup", { label: "Markers" }, ...options(byMarker));
  byId("coloring").append(...options(overviews), markers);
  byId("coloring").onchange = ({ target }) => recolor(colorings[target.selectedIndex]);

  const tools = [...byId("tools").children];
  for (const tool of tools) {
    tool.onclick = () => {
      for (const other of tools) other.setAttribute("aria-pressed", other === tool);
      map.setTool(tool.value);
    };
  }
  byId("reset").onclick = map.resetView;
  byId("dots").onchange = ({ target }) => map.setDotSize(target.valueAsNumber);
  byId("save-png").onclick = map.savePicture;
  byId("save-csv").onclick = () => saveCsv(selection.events);
  byId("clear").onclick = () => select(NOTHING);
  document.onkeydown = ({ key }) => key === "Escape" && select(NOTHING);
}

const pickMarker = (index) => recolor(byMarker[index]);

describeEvents();
describePointed(null);
drawHistograms(pickMarker);
drawHeatMap((cluster, click) => pickGroup(events.clusterOf, cluster, click), pickMarker);
describeSelection();
connectControls();
byId("dots").value = shown > 50_000 ? 2 : shown > 5_000 ? 2.5 : 5;
await map.drawMap(coloring, byId("dots").valueAsNumber, {
  lasso: (outline, press) => select(lassoed(outline), press),
  pickGroup: (group, click) => pickGroup(coloring.groupOf, group, click),
  point: describePointed,
  view: describeUnseen,
});
document.body.removeAttribute("aria-busy");
