// Starts the command in its arguments as an upstream that never answers, and waits to be killed.
import { limitsSchema } from '../../../src/config/limits.ts';
import { readCatalog } from '../../../src/upstream/read-catalog.ts';

await readCatalog('test', { command: process.argv.slice(2) }, { folder: '.', limits: limitsSchema.parse({}) });
