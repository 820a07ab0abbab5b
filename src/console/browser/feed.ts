import type { Batch, Decision } from '../reports.ts';
import { request } from './api.ts';

const KEPT = 2000;
const RETRY_MS = 2000;

/** The replica's latest decisions, oldest first. It fires `change`. */
export const feed = Object.assign(new EventTarget(), {
  decisions: [] as Decision[],
  skipped: 0,
  /** Why no decisions arrive, while none can. */
  problem: undefined as string | undefined,
});

/** Follows the gateway's stream until `signal` aborts. */
export async function followDecisions(signal: AbortSignal): Promise<void> {
  while (!signal.aborted) {
    const problem = await readStream(signal).then(
      () => 'The gateway ended the stream.',
      (error: Error) => error.message,
    );
    if (signal.aborted) return;
    update({ problem });
    await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
  }
}

async function readStream(signal: AbortSignal): Promise<void> {
  const { body } = await request('decisions', { signal });
  const reader = body?.pipeThrough(new TextDecoderStream()).getReader();
  let rest = '';
  for (let chunk = await reader?.read(); chunk?.value !== undefined; chunk = await reader?.read()) {
    const lines = (rest + chunk.value).split('\n');
    rest = lines.pop() ?? '';
    for (const line of lines) take(JSON.parse(line));
  }
}

/** A new stream begins with decisions that may be here already. */
function take({ decisions, skipped }: Batch): void {
  const known = new Set(feed.decisions.map(({ id }) => id));
  const all = [...feed.decisions, ...decisions.filter(({ id }) => !known.has(id))];
  update({ decisions: all.slice(-KEPT), skipped: feed.skipped + skipped, problem: undefined });
}

function update(change: Partial<typeof feed>): void {
  Object.assign(feed, change).dispatchEvent(new Event('change'));
}

/** Calls `listener` now and at each change, until `signal` aborts. */
export function watchFeed(signal: AbortSignal, listener: () => void): void {
  feed.addEventListener('change', listener, { signal });
  listener();
}
