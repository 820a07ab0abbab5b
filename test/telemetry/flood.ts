// Decides as many times as its argument says, with the audit on standard output. It closes when standard input ends.
import { once } from 'node:events';
import { setImmediate } from 'node:timers/promises';
import { configSchema } from '../../src/config/schema.ts';
import { createTelemetry } from '../../src/telemetry/index.ts';

const config = configSchema.parse({ auth: 'none', audit: { buffer: '1MiB' } });
const telemetry = await createTelemetry({ ...config, folder: '.' });
for (let id = 0; id < Number(process.argv[2]); id++) {
  telemetry.decided({ id, time: Date.now(), policy: 'p', method: 'tools/call', user: 'é'.repeat(99), durationMs: 1 });
  if (id % 100 === 0) await setImmediate();
}
telemetry.log.info('All decided.');
await once(process.stdin.resume(), 'end');
await telemetry.close();
