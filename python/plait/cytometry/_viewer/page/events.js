// The events that _page.py wrote into the page. Elsewhere an event is an index into these columns.

const { document } = globalThis;
const content = JSON.parse(document.getElementById("content").textContent);

function decode(base64, Type) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  return new Type(bytes.buffer);
}

export const { title, seed, files, fileLabels, frame, palettes, clusters: clusterCount } = content;
export const x = decode(content.x, Float32Array);
export const y = decode(content.y, Float32Array);
export const density = decode(content.density, Float32Array);
export const fileOf = decode(content.fileOf, Int32Array);
export const eventOf = decode(content.eventOf, Float64Array);
export const clusterOf = decode(content.clusterOf, Int32Array);
export const channels = content.channels.map((channel) => ({
  ...channel,
  values: decode(channel.values, Float32Array),
  clusterMedians: decode(channel.clusterMedians, Float32Array),
}));

export const allEvents = Array.from(x.keys());
export const totalEvents = files.reduce((sum, file) => sum + file.total, 0);
export const isSample = allEvents.length < totalEvents;

/** The events of one file or cluster, where `groupOf` is `fileOf` or `clusterOf`. */
export function membersOf(groupOf, group) {
  return allEvents.filter((event) => groupOf[event] === group);
}
