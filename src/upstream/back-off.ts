/** The pause after so many failures in a row: none after the first, then a quarter of a second, doubling. */
export const backOff = (failures: number, maxMs: number): number =>
  failures < 2 ? 0 : Math.min(250 * 2 ** (failures - 2), maxMs);

/** A process or stream that ends sooner than this after its start counts as having failed. */
export const STEADY_MS = 5000;
