import { execFile } from 'node:child_process';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { expect, test } from 'vitest';
import { defectOf } from '../../src/upstream/catalogs/definitions.ts';

test('a process that cannot start for want of file descriptors is a failure like any other', async () => {
  const script = join(import.meta.dirname, 'support/out-of-files.ts');
  const command = ['-c', 'ulimit -n 256 && exec "$@"', 'sh', process.execPath, '--import', 'tsx', script];
  expect((await promisify(execFile)('sh', command)).stdout).toMatch(/could not be started.*EMFILE/);
});

test('checking an output schema retains little more than its text', () => {
  setFlagsFromString('--expose-gc');
  setFlagsFromString('--no-compilation-cache');
  const collect = runInNewContext('gc');
  const heapAfter = (prefix, count) => {
    for (let index = 0; index < count; index++) {
      defectOf('tools', { name: 't', outputSchema: { properties: { [prefix + index]: { type: 'string' } } } });
    }
    collect();
    return process.memoryUsage().heapUsed;
  };
  const before = heapAfter('warm', 500);
  expect((heapAfter('p', 2000) - before) / 2000).toBeLessThan(1000);
});
