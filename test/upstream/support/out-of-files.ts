import { openSync } from 'node:fs';
import { pino } from 'pino';
import { limitsSchema } from '../../../src/config/limits.ts';
import { explain } from '../../../src/upstream/fault.ts';
import { stdioTransport } from '../../../src/upstream/transports/stdio.ts';

const context = { limits: limitsSchema.parse({}), log: pino({ enabled: false }) };
const { stdout } = process;
try {
  for (;;) openSync(import.meta.filename, 'r');
} catch {
  const program = { command: [process.execPath, '-v'], cwd: '.' };
  await stdioTransport(program, context, { closed: (fault) => stdout.write(explain(fault)) }).close();
}
