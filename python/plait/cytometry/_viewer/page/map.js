// The map, which plotly.js draws with WebGL. Its first trace has every event. The others have no
// points, and are there for the legend or the colour bar.

import { byCluster, byDensity, groupColor } from "viewer/colorings.js";
import { allEvents, clusterOf, frame, membersOf, x, y } from "viewer/events.js";
import { knownValues, median } from "viewer/statistics.js";
import { byId, plotlyText } from "viewer/text.js";

const { Plotly } = globalThis;
const INK = "#1d2530";
const OUTLINE = { line: { color: INK, width: 1.5 }, fillcolor: "rgba(0,0,0,0)" };
// plotly.js's own lasso would redraw every dot at each move of the mouse, so this one is a shape.
const DRAG_MODES = { lasso: "drawclosedpath", pan: "pan", zoom: "zoom" };
const CONFIG = {
  displayModeBar: false,
  doubleClick: false,
  responsive: true,
  scrollZoom: true,
  showTips: false,
};

const plot = byId("map");
const dots = { type: "scattergl", mode: "markers", x, y, hoverinfo: "none", showlegend: false };

function axis(title, range) {
  return {
    title: { text: title, standoff: 6 },
    range: [...range],
    constrain: "domain", // or else the ranges would grow at each change of the legend or the window
    showgrid: false,
    zeroline: false,
    showline: true,
    mirror: true,
    linecolor: "#c3cad3",
  };
}

function keyTraces(coloring) {
  const empty = { type: "scatter", mode: "markers", x: [null], y: [null], hoverinfo: "skip" };
  if (coloring.labels) {
    return coloring.labels.map((label, group) => ({
      ...empty,
      name: plotlyText(label),
      marker: { color: groupColor(group), size: 10 },
    }));
  }
  const { name, palette, range: [cmin, cmax] } = coloring;
  const colorscale = palette.map((color, i) => [i / (palette.length - 1), color]);
  const colorbar = {
    title: { text: plotlyText(name), side: "right" },
    thickness: 12,
    len: 0.5,
    outlinewidth: 0,
    ...(coloring === byDensity && { tickvals: [0, 1], ticktext: ["low", "high"] }),
  };
  return [{
    ...empty,
    showlegend: false,
    marker: { color: [cmin], cmin, cmax, colorscale, colorbar },
  }];
}

/**
 * Each cluster's number stands on one of its events, since a cluster may lie in several islands.
 * That is the nearest to the median that is clear of larger clusters' numbers, if any is.
 */
function placeClusterLabels() {
  const room = (frame[0][1] - frame[0][0]) / 28;
  const distance = (event, to) => Math.hypot(x[event] - to.x, y[event] - to.y);
  const clusters = byCluster.labels
    .map((_, cluster) => membersOf(clusterOf, cluster).filter((event) => !Number.isNaN(x[event])))
    .filter((members) => members.length)
    .sort((a, b) => b.length - a.length);
  const labels = [];
  for (const members of clusters) {
    const middle = { x: median(knownValues(members, x)), y: median(knownValues(members, y)) };
    members.sort((a, b) => distance(a, middle) - distance(b, middle));
    const isClear = (event) => labels.every((label) => distance(event, label) > room);
    const at = members.slice(0, 0.8 * members.length).find(isClear) ?? members[0];
    labels.push({
      text: byCluster.labels[clusterOf[at]],
      x: x[at],
      y: y[at],
      showarrow: false,
      bgcolor: "rgba(255,255,255,0.85)",
      bordercolor: groupColor(clusterOf[at]),
    });
  }
  return labels;
}

const clusterLabels = placeClusterLabels();

/**
 * Draws the map for the first time. `on` has the functions to call: `lasso(outline, mouseEvent)`,
 * `pickGroup(group, click)` for the legend, `point(event)` for what is under the mouse, and
 * `view(eventsOutOfView)` after a pan or zoom.
 */
export async function drawMap(coloring, size, on) {
  const layout = {
    xaxis: axis("EmbedSOM 1", frame[0]),
    yaxis: { ...axis("EmbedSOM 2", frame[1]), scaleanchor: "x" },
    margin: { l: 46, r: 84, t: 10, b: 40 },
    font: { family: "system-ui, sans-serif", size: 11, color: INK },
    dragmode: DRAG_MODES.lasso,
    hovermode: "closest",
    showlegend: true,
    legend: { itemdoubleclick: false },
    newshape: OUTLINE,
    annotations: coloring === byCluster ? clusterLabels : [],
  };
  const marker = { color: allEvents.map(coloring.colorOf), size };
  const trace = {
    ...dots,
    marker,
    unselected: { marker: { opacity: x.length > 50_000 ? 0.06 : 0.12 } },
  };
  await Plotly.newPlot(plot, [trace, ...keyTraces(coloring)], layout, CONFIG);

  plot.on("plotly_legendclick", ({ curveNumber, event }) => {
    on.pickGroup(curveNumber - 1, event);
    return false;
  });
  plot.on("plotly_hover", ({ points }) => on.point(points[0].pointIndex));
  plot.on("plotly_unhover", () => on.point(null));
  plot.onmouseleave = () => on.point(null);
  let press;
  plot.addEventListener("pointerdown", (event) => (press = event), { capture: true });
  plot.on("plotly_relayout", ({ shapes }) => {
    if (shapes) on.lasso(shapes.at(-1).path, press);
    else on.view(countOutOfView());
  });
  on.view(countOutOfView());
}

function countOutOfView() {
  const [[left, right], [bottom, top]] = [plot.layout.xaxis.range, plot.layout.yaxis.range];
  return allEvents.filter((i) => x[i] < left || x[i] > right || y[i] < bottom || y[i] > top).length;
}

export function colorMap(coloring) {
  const [trace] = plot.data;
  const marker = { ...trace.marker, color: allEvents.map(coloring.colorOf) };
  const annotations = coloring === byCluster ? clusterLabels : [];
  const traces = [{ ...trace, marker }, ...keyTraces(coloring)];
  return Plotly.react(plot, traces, { ...plot.layout, annotations }, CONFIG);
}

export function showOnMap({ events, outlines }) {
  const shapes = outlines.map((path) => ({ type: "path", path, ...OUTLINE }));
  return Plotly.update(plot, { selectedpoints: [events.length ? events : null] }, { shapes }, [0]);
}

export const setTool = (tool) => Plotly.relayout(plot, { dragmode: DRAG_MODES[tool] });
export const setDotSize = (size) => Plotly.restyle(plot, { "marker.size": size }, [0]);

export function resetView() {
  return Plotly.relayout(plot, { "xaxis.range": [...frame[0]], "yaxis.range": [...frame[1]] });
}

export function savePicture() {
  const size = { width: plot.clientWidth, height: plot.clientHeight, scale: 2 };
  return Plotly.downloadImage(plot, { format: "png", filename: "map", ...size });
}
