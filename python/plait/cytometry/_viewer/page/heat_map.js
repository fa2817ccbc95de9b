// The heat map of the clusters' medians. A marker has the same colours here as on the map.

import { byCluster, groupColor, scaleColor } from "viewer/colorings.js";
import { allEvents, channels, clusterCount, clusterOf, isSample, palettes } from "viewer/events.js";
import { binOf, countByGroup } from "viewer/statistics.js";
import { byId, element, formatCount, formatValue, groupRow, headings } from "viewer/text.js";

// With more markers than this, a cell gives its number only when it is pointed at.
const MOST_MARKERS_WITH_NUMBERS = 16;

function medianCell(channel, cluster) {
  const value = channel.clusterMedians[cluster];
  const text = formatValue(value, channel);
  const title = `Cluster ${cluster}, ${channel.name}: ${text}`;
  const cell = element("td", { className: "median", title }, text);
  cell.style.background = scaleColor(value, channel.colorRange, palettes.marker);
  cell.classList.toggle("dark", binOf(value, channel.colorRange, 2) === 0);
  return cell;
}

/** A click on a row calls `pickCluster(cluster, click)`, and one on a name `pickMarker(index)`. */
export function drawHeatMap(pickCluster, pickMarker) {
  const names = channels.map(({ name }, index) => {
    const button = element("button", { title: name, onclick: () => pickMarker(index) }, name);
    button.dataset.channel = index;
    return button;
  });
  const sizes = countByGroup(allEvents, clusterOf, clusterCount);
  const rows = byCluster.labels.map((label, cluster) =>
    groupRow(
      label,
      `cluster ${label}`,
      groupColor(cluster),
      (click) => pickCluster(cluster, click),
      [
        element("td", {}, formatCount(sizes[cluster])),
        element("td", { className: "chosen" }),
        ...channels.map((channel) => medianCell(channel, cluster)),
      ],
    )
  );
  byId("heat-map").append(
    element("thead", {}, headings("Cluster", isSample ? "Shown" : "Events", "Selected", ...names)),
    element("tbody", {}, ...rows),
  );
  byId("heat-map").classList.toggle("wide", channels.length > MOST_MARKERS_WITH_NUMBERS);
  byId("heat-map").style.setProperty("--markers", channels.length);
  byId("ramp").style.background = `linear-gradient(to right, ${palettes.marker.join()})`;
  byId("clusters").hidden = clusterCount === 0;
}

export function showInHeatMap(chosen) {
  const counts = countByGroup(chosen, clusterOf, clusterCount);
  byId("heat-map").querySelectorAll(".chosen").forEach((cell, cluster) => {
    cell.textContent = counts[cluster] ? formatCount(counts[cluster]) : "";
  });
}
