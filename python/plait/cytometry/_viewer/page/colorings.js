// The ways to colour the map. Each has a `name` and `colorOf(event)`, and for its key either a
// `palette` over a `range`, or the `labels` of the groups in `groupOf`.

import * as events from "viewer/events.js";
import { binOf } from "viewer/statistics.js";

const { palettes } = events;
const NO_COLOR = "#c3cad3";

export function groupColor(group) {
  return group < 0 ? NO_COLOR : palettes.groups[group % palettes.groups.length];
}

export function scaleColor(value, range, palette) {
  return Number.isNaN(value) ? NO_COLOR : palette[binOf(value, range, palette.length)];
}

function byValue(name, values, range, palette) {
  const colorOf = (event) => scaleColor(values[event], range, palette);
  return { name, values, range, palette, colorOf };
}

function byGroup(name, groupOf, labels) {
  return { name, groupOf, labels, colorOf: (event) => groupColor(groupOf[event]) };
}

const clusterNames = Array.from({ length: events.clusterCount }, (_, cluster) => String(cluster));

export const byCluster = byGroup("Cluster", events.clusterOf, clusterNames);
export const byFile = byGroup("File", events.fileOf, events.fileLabels);
export const byDensity = byValue("Density", events.density, [0, 1], palettes.density);
export const byMarker = events.channels.map((channel) =>
  byValue(channel.name, channel.values, channel.colorRange, palettes.marker)
);
