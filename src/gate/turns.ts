/** First come, first served, per key, within this replica. */
export interface Turns {
  /** Runs `work` once all who came earlier are done. Resolves to `undefined` if that takes longer than `ms`. */
  take<T>(key: string, ms: number, work: () => Promise<T>): Promise<T | undefined>;
}

export function createTurns(): Turns {
  const queues = new Map<string, Set<(go: true) => void>>();
  return {
    async take(key, ms, work) {
      let queue = queues.get(key);
      if (queue) {
        const waiting = queue;
        const go = await new Promise<boolean>((resolve) => {
          const timer = setTimeout(() => wake(false), ms);
          function wake(granted: boolean): void {
            clearTimeout(timer);
            waiting.delete(wake);
            resolve(granted);
          }
          waiting.add(wake);
        });
        if (!go) return undefined;
      } else {
        queue = new Set();
        queues.set(key, queue);
      }
      try {
        return await work();
      } finally {
        const [next] = queue;
        if (next) next(true);
        else queues.delete(key);
      }
    },
  };
}
