// Counts, medians and histograms of a selection. Missing values (NaN) are left out.

/** How many of the events each group has. The group -1 is no group. */
export function countByGroup(events, groupOf, groups) {
  const counts = new Array(groups).fill(0);
  for (const event of events) if (groupOf[event] >= 0) counts[groupOf[event]]++;
  return counts;
}

export function knownValues(events, column) {
  const values = new Float32Array(events.length);
  let count = 0;
  for (const event of events) if (!Number.isNaN(column[event])) values[count++] = column[event];
  return values.subarray(0, count);
}

/** It sorts `values`, and gives NaN if there are none. */
export function median(values) {
  values.sort();
  return (values[(values.length - 1) >> 1] + values[values.length >> 1]) / 2;
}

/** Which of `bins` equal parts of a range holds the value. The end bins take what lies beyond. */
export function binOf(value, [low, high], bins) {
  return Math.max(0, Math.min(bins - 1, Math.floor(((value - low) / (high - low)) * bins)));
}

/** The heights of a histogram whose peak is 1. The fewer the values, the more it is smoothed. */
export function histogram(values, range, bins) {
  let heights = new Array(bins).fill(0);
  for (const value of values) heights[binOf(value, range, bins)]++;
  // As in Silverman's rule, the kernel's variance falls with the count to the power 2/5.
  const passes = Math.min(6, 30 / values.length ** 0.4);
  for (let pass = 0; pass < passes; pass++) {
    heights = heights.map((own, i, old) => (old[i - 1] ?? own) + 2 * own + (old[i + 1] ?? own));
  }
  const peak = Math.max(1, ...heights);
  return heights.map((height) => height / peak);
}

/**
 * The 95% interval for a selection's count among a file's `total` events, if it holds `selected` of
 * a random sample of `shown`. It is Wilson's, with the correction for a finite population.
 */
export function countInterval(selected, shown, total) {
  const share = selected / shown;
  const spread = ((1.96 ** 2 / shown) * (total - shown)) / (total - 1);
  const radius = Math.sqrt(spread * share * (1 - share) + spread ** 2 / 4);
  const end = (sign) => (total * (share + spread / 2 + sign * radius)) / (1 + spread);
  return [
    Math.max(selected, Math.floor(end(-1))),
    Math.min(total - (shown - selected), Math.ceil(end(1))),
  ];
}
