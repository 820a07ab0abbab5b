let pending: Promise<void> | undefined;

/** How many batches have begun. At most one does in each turn of the event loop. */
export let batchCount = 0;

/**
 * Resolves for all who wait at once, when the sockets that are ready have been read. Under load, requests then take each
 * later step together, which keeps that step's code in the processor's caches and wakes each peer once for many writes.
 */
export const nextBatch = (): Promise<void> =>
  (pending ??= new Promise((resolve) => {
    setImmediate(() => {
      pending = undefined;
      batchCount++;
      resolve();
    });
  }));

const LARGEST_BATCH = 128;

/** Gathers what is asked in one tick, and has `run` answer it all, in order. If `run` fails, so does each. */
export function inBatches<Item, Result>(
  run: (items: Item[]) => Result[] | Promise<Result[]>,
): (item: Item) => Promise<Result> {
  let open: { items: Item[]; results: Promise<Result[]> } | undefined;

  function begin(): NonNullable<typeof open> {
    const items: Item[] = [];
    const results = new Promise<void>((resolve) => process.nextTick(resolve)).then(() => {
      if (open?.items === items) open = undefined;
      return run(items);
    });
    return { items, results };
  }

  return (item) => {
    if (!open || open.items.length >= LARGEST_BATCH) open = begin();
    const at = open.items.push(item) - 1;
    return open.results.then((results) => results[at] as Result);
  };
}
