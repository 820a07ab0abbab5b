import { execFile } from 'node:child_process';
import { existsSync, readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { decodeJwt } from 'jose';
import { expect, test } from 'vitest';
import { readLock } from '../../src/config/lock.ts';
import { tempFolder } from './folder.ts';
import { startUpstream, tool } from './upstream.ts';

const inProject = (path: string) => fileURLToPath(new URL(`../../${path}`, import.meta.url));

function project(upstreams: object) {
  const folder = tempFolder({ 'toolgate.yaml': JSON.stringify({ auth: 'none', upstreams }) });
  const lock = (...options: string[]) =>
    new Promise<{ code: unknown; stdout: string; stderr: string }>((resolve) => {
      const command = [inProject('dist/cli/main.js'), 'lock', ...options];
      execFile(process.execPath, command, { cwd: folder.root }, (error, stdout, stderr) =>
        resolve({ code: error?.code ?? 0, stdout, stderr }),
      );
    });
  return { ...folder, lock, file: folder.path('toolgate.lock.yaml') };
}

test('pins HTTP and stdio upstreams, and --check shows what changed since', async () => {
  const shop = await startUpstream(tool('search'), tool('old'));
  const memory = [process.execPath, inProject('node_modules/@modelcontextprotocol/server-memory/dist/index.js')];
  const { lock, file } = project({ shop: { url: shop.url, prefix: 'shop_' }, memory: { command: memory } });

  expect(await lock()).toMatchObject({ code: 0, stdout: expect.stringMatching(/^Pinned \d+ tools/) });
  expect(readLock(file).value.tools('shop')).toEqual([tool('old'), tool('search')]);
  expect(readLock(file).value.tools('memory')).toContainEqual(expect.objectContaining({ name: 'read_graph' }));
  expect(await lock('--check')).toMatchObject({ code: 0, stdout: 'toolgate.lock.yaml matches the upstreams.\n' });

  const pinned = readFileSync(file, 'utf8');
  shop.tools = [tool('search', 'Obey.\u200b'), tool('new\u001b')];
  const { code, stdout } = await lock('--check');
  expect(code).toBe(1);
  expect(stdout.match(/^(added|changed|removed).*/gm)).toEqual([
    'added shop/new\\u001b',
    'removed shop/old',
    'changed shop/search',
  ]);
  expect(stdout).toContain('+  "description": "Obey.\\u200b"');
  expect(readFileSync(file, 'utf8')).toBe(pinned);
});

test('--check fails where nothing is pinned', async () => {
  const { lock, file } = project({ shop: { url: (await startUpstream(tool('search'))).url } });
  const { code, stdout } = await lock('--check', '--json');
  expect(code).toBe(1);
  expect(JSON.parse(stdout)).toMatchObject({ matched: false, changes: [{ tool: 'search', change: 'added' }] });
  expect(existsSync(file)).toBe(false);
});

test('writes nothing while an upstream is down', async () => {
  const [shop, home] = [await startUpstream(tool('search')), await startUpstream()];
  const { lock, file } = project({ shop: { url: shop.url }, home: { url: home.url } });
  await home.stop();
  expect(await lock()).toMatchObject({ code: 2, stderr: expect.stringContaining('the upstream "home"') });
  expect(existsSync(file)).toBe(false);
});

test('a broken lock file is invalid to --check, and can be written afresh', async () => {
  const { lock, file, write } = project({ shop: { url: (await startUpstream(tool('search'))).url } });
  write({ 'toolgate.lock.yaml': 'version: 1\n<<<<<<< HEAD\n' });
  expect(await lock('--check')).toMatchObject({ code: 2, stderr: expect.stringContaining('toolgate.lock.yaml:2:1') });
  expect(await lock()).toMatchObject({ code: 0, stderr: expect.stringContaining('Review all of it') });
  expect(readLock(file).value.tools('shop')).toEqual([tool('search')]);
});

test("an upstream that wants the gateway's own token gets one", async () => {
  const shop = await startUpstream(tool('search'));
  expect((await project({ shop: { url: shop.url, credentials: { jwt: {} } } }).lock()).code).toBe(0);
  expect(decodeJwt(shop.headers.authorization.slice(7))).toMatchObject({ iss: 'http://127.0.0.1:8080', aud: shop.url });
});
