import { chmodSync, existsSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { beforeAll, expect, test } from 'vitest';
import { startRedis } from '../support/redis.ts';
import { containerArgs, replayDockerfile, type Stage } from './support/dockerfile.ts';
import { copyOfCheckout, describeInstall, INSTALL_TIMEOUT } from './support/installs.ts';
import { startLedger } from './support/ledger.ts';
import { answers, atEnd, run, start } from './support/processes.ts';
import { connect, prepareReplica } from './support/replica.ts';

describeInstall(['node24', 'bwrap', 'redis-server'], "the Dockerfile's steps, replayed", () => {
  let image: Stage;
  const inside = (...command: string[]) => run('bwrap', containerArgs(image, command));

  beforeAll(async () => {
    image = await replayDockerfile(await copyOfCheckout());
  }, INSTALL_TIMEOUT);

  test('leave no sources or development dependencies', () => {
    const paths = ['src', 'node_modules/typescript', 'node_modules/vitest', 'node_modules/hono', 'web'];
    expect(paths.filter((path) => existsSync(join(image.root, 'app', path)))).toEqual(['node_modules/hono', 'web']);
  });

  test('give Node 24, a user who is not root, and nowhere to write', async () => {
    expect(await inside('node', '--version')).toMatch(/^v24\./);
    expect(image.user).toMatch(/^[1-9]\d*:/);
    expect(Number(await inside('id', '-u'))).toBeGreaterThan(0);
    for (const folder of ['/', '/app', '/tmp', '/dev/shm']) {
      await expect(inside('mkdir', '-p', `${folder}/new`)).rejects.toThrow('Read-only file system');
    }
  });

  test('give a default command that serves and gates calls there', async () => {
    const [ledger, redis] = await Promise.all([startLedger(), startRedis()]);
    atEnd(redis.stop);
    const { folder, url, readyUrl } = await prepareReplica(ledger.url, { store: redis.url });
    const command = [...image.entrypoint, ...(image.cmd ?? [])];
    chmodSync(folder, 0o755);
    const container = start('bwrap', containerArgs(image, command, { [dirname(command[command.length - 1])]: folder }));
    await container.until(answers(readyUrl));

    const client = await connect(url);
    for (const number of [0, 0, 1]) await client.callTool({ name: 'book', arguments: { account: 'ann', number } });
    expect(ledger.entries).toEqual(['ann 0', 'ann 1']);
  });
});
