import { finished } from 'node:stream';
import type { Context } from 'hono';
import { stream } from 'hono/streaming';
import { type JsonObject, stringifyJson } from '../mcp/json.ts';
import type { Traffic } from '../server/traffic.ts';
import type { Telemetry } from '../telemetry/types.ts';
import type { ConsoleEnv } from './access.ts';
import type { Batch, Decision } from './reports.ts';

const MAX_READERS = 32;
/** The most that waits for one reader. */
const BACKLOG = 500;
const FLUSH_MS = 200;
/** An empty batch now and then keeps proxies from closing the stream. */
const QUIET_MS = 15_000;

/** Answers with a `Batch` a line, until the reader leaves, `isAdmitted` turns false or the gateway stops. */
type StreamDecisions = (c: Context<ConsoleEnv>, isAdmitted: () => boolean) => Response;

export function createDecisionStreams(telemetry: Telemetry, traffic: Traffic): StreamDecisions {
  let readers = 0;
  return (c, isAdmitted) => {
    // Nobody reads the body of a HEAD, so its stream would never end.
    if (c.req.method !== 'GET') return c.body(null, 405, { allow: 'GET' });
    if (readers >= MAX_READERS) return c.text(`At most ${MAX_READERS} consoles can follow one replica.`, 503);
    c.header('content-type', 'application/x-ndjson');
    c.header('x-accel-buffering', 'no');

    return stream(c, async (output) => {
      const backlog = createBacklog();
      const unfollow = telemetry.follow(backlog.add);
      const end = (): void => output.abort();
      readers++;
      traffic.standing.add(end);
      output.onAbort(() => {
        readers--;
        traffic.standing.delete(end);
        unfollow();
      });
      // The server never cancels the body of a response whose reader left before it began.
      if (c.env.outgoing) finished(c.env.outgoing, end);

      let batch = batchOf(telemetry.recent(), 0);
      for (let sentAt = 0; !output.aborted && !traffic.draining && isAdmitted(); batch = backlog.take()) {
        if (batch.decisions.length > 0 || Date.now() - sentAt > QUIET_MS) {
          await output.writeln(JSON.stringify(batch));
          sentAt = Date.now();
        }
        await output.sleep(FLUSH_MS);
      }
      end();
    });
  };
}

/** Keeps the newest lines, at a constant cost to the call that adds one. */
function createBacklog(): { add(line: JsonObject): void; take(): Batch } {
  const ring: JsonObject[] = [];
  let added = 0;
  return {
    add(line) {
      ring[added++ % BACKLOG] = line;
    },
    take() {
      const lines = [...ring.splice(added % BACKLOG), ...ring.splice(0)];
      const skipped = added - lines.length;
      added = 0;
      return batchOf(lines, skipped);
    },
  };
}

const batchOf = (lines: JsonObject[], skipped: number): Batch => ({
  decisions: lines.map((line) => ({ ...line, args: line.args && stringifyJson(line.args) }) as Decision),
  skipped,
});
