/** Runs `make` on first use only, so that a run starts just the processes that its scenarios need. */
export function lazy<T>(make: () => Promise<T>): () => Promise<T> {
  let made: Promise<T> | undefined;
  return () => (made ??= make());
}
