// A selection is its `events`, and the `outlines` of the lassos that made it, as SVG paths.

import { allEvents, x, y } from "viewer/events.js";

export const NOTHING = { events: [], outlines: [] };

/** The events inside a path of straight lines, "Mx,yLx,y...Z", by the even-odd rule. */
export function lassoed(outline) {
  const corners = outline.slice(1, -1).split("L").map((corner) => corner.split(",").map(Number));
  const inside = new Uint8Array(allEvents.length);
  corners.forEach(([x0, y0], corner) => {
    const [x1, y1] = corners.at(corner - 1);
    const slope = (x1 - x0) / (y1 - y0);
    for (let i = 0; i < inside.length; i++) {
      if ((y0 > y[i]) !== (y1 > y[i]) && x[i] < x0 + (y[i] - y0) * slope) inside[i] ^= 1;
    }
  });
  return { events: allEvents.filter((event) => inside[event]), outlines: [outline] };
}

/** What is selected after a choice. With Shift it adds to the old selection, and with Alt it cuts. */
export function combined(old, choice, { shiftKey, altKey }) {
  if (!shiftKey && !altKey) return choice;
  const selected = new Uint8Array(allEvents.length);
  for (const event of old.events) selected[event] = 1;
  for (const event of choice.events) selected[event] = altKey ? 0 : 1;
  const events = allEvents.filter((event) => selected[event]);
  return { events, outlines: [...old.outlines, ...choice.outlines] };
}
