// The upstream over stdio, as a process.
import { createInterface } from 'node:readline';
import { MAIN_TOOLS } from './catalog.ts';
import { createResponder } from './respond.ts';

const respond = createResponder(MAIN_TOOLS, 'legacy');

createInterface({ input: process.stdin }).on('line', (line) => {
  for (const message of respond(JSON.parse(line))) process.stdout.write(`${message}\n`);
});
