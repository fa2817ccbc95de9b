// A histogram for each marker, with the selection drawn over all events.

import { allEvents, channels } from "viewer/events.js";
import { histogram, knownValues, median } from "viewer/statistics.js";
import { byId, element, formatCompact, formatValue } from "viewer/text.js";

const BINS = 64;

/** Two to five labels at round numbers. */
function ticks([low, high]) {
  const decade = 10 ** Math.floor(Math.log10((high - low) / 5));
  const step = [1, 2, 5, 10].map((n) => n * decade).find((size) => (high - low) / size < 5);
  const first = Math.ceil(low / step);
  return Array.from({ length: Math.floor(high / step) - first + 1 }, (_, i) => {
    const value = (first + i) * step;
    const tick = element("span", {}, formatCompact(value));
    tick.style.left = `${(100 * (value - low)) / (high - low)}%`;
    return tick;
  });
}

/** Draws the curve and the median of one layer of a card: "all" or "chosen". */
function drawLayer(card, layer, channel, events) {
  const values = knownValues(events, channel.values);
  const points = histogram(values, channel.axisRange, BINS).map((h, i) => `${i + 0.5},${1 - h}`);
  const outline = values.length ? `M0,1 ${points.join(" ")} ${BINS},1` : "";
  card.querySelector(`path.${layer}`).setAttribute("d", outline);
  const middle = events.length ? formatValue(median(values), channel) : "";
  card.querySelector(`.medians .${layer}`).textContent = middle;
}

/** Makes a card for each marker. A click on one calls `pickMarker(index)`. */
export function drawHistograms(pickMarker) {
  channels.forEach((channel, index) => {
    const card = byId("histogram").content.firstElementChild.cloneNode(true);
    card.dataset.channel = index;
    card.title = `Colour the map by ${channel.name}`;
    card.onclick = () => pickMarker(index);
    card.querySelector(".name").textContent = channel.name;
    card.querySelector("svg").setAttribute("viewBox", `0 0 ${BINS} 1`);
    card.querySelector(".ticks").append(...ticks(channel.axisRange));
    drawLayer(card, "all", channel, allEvents);
    byId("markers").append(card);
  });
}

export function showInHistograms(chosen) {
  const cards = byId("markers").children;
  channels.forEach((channel, index) => drawLayer(cards[index], "chosen", channel, chosen));
}
