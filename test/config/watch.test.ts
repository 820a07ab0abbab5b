import { appendFileSync, rmSync } from 'node:fs';
import { afterEach, beforeEach, describe, expect, onTestFinished, test, vi } from 'vitest';
import { loadDeployment } from '../../src/config/load.ts';
import { watchDeployment } from '../../src/config/watch.ts';
import { tempFolder } from './folder.ts';
import { CONFIG, FILES, ISSUER, policy, UPSTREAMS } from './samples.ts';

// Real files on a simulated clock, so that the promise of 2 s is tested whatever the machine's load.
beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());
const pass = vi.advanceTimersByTimeAsync;

async function watch(folder = tempFolder(FILES), file = folder.config) {
  const first = await loadDeployment(file);
  expect(first.problems).toEqual([]);
  const onLoad = vi.fn();
  const watcher = watchDeployment(file, first, onLoad);
  onTestFinished(watcher.stop);

  /** The one load that follows within 2 s. */
  async function next() {
    await pass(2000);
    expect(onLoad).toHaveBeenCalledOnce();
    const [{ deployment, problems }] = onLoad.mock.lastCall;
    onLoad.mockClear();
    const paths = deployment?.policies.map(({ path }) => path);
    return { ...deployment, paths, messages: problems.map(({ severity, message }) => `${severity}: ${message}`) };
  }
  return { ...folder, watcher, onLoad, next };
}

describe('within 2 s', () => {
  test('an edit of the same length', async () => {
    const { write, next } = await watch();
    for (const path of ['/a', '/b']) {
      write({ 'policies/shop.yaml': policy(`path: ${path}`) });
      expect((await next()).paths).toEqual([path]);
    }
  });

  test('a new policy and a removed one', async () => {
    const { write, path, next } = await watch();
    write({ 'policies/team/new.yaml': policy('path: /new') });
    expect((await next()).paths).toEqual(['/mcp', '/new']);
    rmSync(path('policies/shop.yaml'));
    expect((await next()).paths).toEqual(['/new']);
  });

  test('a lock file that comes and goes', async () => {
    const { write, path, next } = await watch();
    write({ 'toolgate.lock.yaml': 'version: 1\nupstreams: { shop: [] }' });
    expect((await next()).lock.upstreams).toEqual(['shop']);
    rmSync(path('toolgate.lock.yaml'));
    expect(await next()).toMatchObject({ paths: ['/mcp'], lock: undefined });
  });

  test('a secret that is named, then made, then rotated', async () => {
    const { write, next } = await watch();
    write({ 'toolgate.yaml': `admin: { token: "\${file:token}" }\n${CONFIG}` });
    expect((await next()).messages).toEqual([expect.stringContaining('no such file')]);
    for (const token of ['first', 'second']) {
      write({ token });
      expect((await next()).config.admin.token).toBe(token);
    }
  });

  test("two swaps of a ConfigMap's ..data link", async () => {
    const folder = tempFolder();
    const version = (name: string) => ({
      'toolgate.yaml': `policies: [.]\nallowedHosts: [${name}]\n${CONFIG}`,
      'shop.yaml': policy(`path: /${name}`),
    });
    folder.project('mount', version('a'));
    const { next } = await watch(folder, folder.path('mount/toolgate.yaml'));
    for (const name of ['b', 'c']) {
      folder.project('mount', version(name));
      expect(await next()).toMatchObject({ paths: [`/${name}`], config: { allowedHosts: [name] } });
    }
  });
});

describe('nothing half-written is handed over', () => {
  test.each(['policies/shop.yaml', 'policies/new.yaml'])('%s, written in slow pieces', async (file) => {
    const { write, path, onLoad, next } = await watch();
    write({ [file]: '' });
    for (const piece of [policy('path: /a\n'), 'rules:\n', '  - { tools: search, scopes: admin }\n']) {
      await pass(800);
      appendFileSync(path(file), piece);
    }
    expect(onLoad).not.toHaveBeenCalled();
    expect((await next()).policies[0].scopes).toEqual(['admin']);
  });

  test('two files of one edit arrive together', async () => {
    const { write, next } = await watch();
    write({ 'toolgate.yaml': CONFIG.replace('shop', 'store') });
    await pass(500);
    write({ 'policies/shop.yaml': policy().replace('shop', 'store') });
    expect(await next()).toMatchObject({ messages: [], policies: [{ upstreams: ['store'] }] });
  });
});

test('a bad edit is reported once, and its repair is picked up', async () => {
  const { write, next, onLoad } = await watch();
  write({ 'policies/shop.yaml': '' });
  expect(await next()).toEqual({ paths: undefined, messages: [expect.stringMatching(/^error: .*empty/)] });
  await pass(10_000);
  expect(onLoad).not.toHaveBeenCalled();
  write(FILES);
  expect((await next()).paths).toEqual(['/mcp']);
});

test.each([
  'store: redis://:planted@cache:6379',
  'admin: { token: planted, lisen: 1 }',
  'admin: { token: !planted x }',
  'admin:\n  token: @planted',
])('what is reported of %j, and so logged, quotes no secret', async (line) => {
  const { write, onLoad } = await watch();
  write({ 'toolgate.yaml': `${line}\n${CONFIG}` });
  await pass(2000);
  const { problems } = onLoad.mock.lastCall[0];
  expect(problems).not.toEqual([]);
  expect(JSON.stringify(problems)).not.toContain('planted');
});

test('an edit that names a key file waits until the file is there', async () => {
  const { write, next } = await watch();
  write({ 'toolgate.yaml': `auth: { issuer: "https://login.example.com", jwks: keys.json }\n${UPSTREAMS}` });
  expect((await next()).messages).toEqual(['error: There is no key file keys.json.']);
  write({ 'keys.json': '{ "keys": [] }' });
  expect((await next()).config.auth).toMatchObject([{ jwks: 'keys.json' }]);
});

test('other files cause no reload', async () => {
  const { write, onLoad } = await watch();
  write({ 'audit.jsonl': '{}', 'policies/.shop.yaml.swp': '', 'policies/shop.test.yaml': '' });
  await pass(5000);
  expect(onLoad).not.toHaveBeenCalled();
});

describe('a key that needs a restart', () => {
  test.each([
    ['listen', 'listen: 127.0.0.1:1'],
    ['admin.listen', 'admin: { listen: 127.0.0.1:2 }'],
    ['publicUrl', 'publicUrl: http://localhost:3'],
    ['store', 'store: ./elsewhere'],
    ['audit', 'audit: { file: a.jsonl }'],
    ['tracing', 'tracing: { endpoint: "http://localhost:4" }'],
    ['log', 'log: { level: debug }'],
    ['limits', 'limits: { jsonDepth: 5 }'],
  ])('%s keeps its value, with a warning, while the rest applies', async (key, line) => {
    const { write, next, config } = await watch();
    const running = (await loadDeployment(config)).deployment.config;
    write({ 'toolgate.yaml': `${line}\nallowedHosts: [new]\n${CONFIG}` });
    const loaded = await next();
    expect(loaded.config).toEqual({ ...running, allowedHosts: ['new'] });
    expect(loaded.messages).toEqual([expect.stringContaining(`warning: A change to "${key}" needs a restart`)]);
  });

  test('a listen address that is yet to apply does not excuse auth: none', async () => {
    const open = `listen: 0.0.0.0:1\npublicUrl: https://gifts.example.com\n${ISSUER}${UPSTREAMS}`;
    const { write, next } = await watch(tempFolder({ ...FILES, 'toolgate.yaml': open }));
    write({ 'toolgate.yaml': CONFIG });
    const { config, messages } = await next();
    expect(config).toBeUndefined();
    expect(messages).toContainEqual(expect.stringContaining('error: With "auth: none"'));
  });
});

describe('reload', () => {
  test('applies at once, and polling does not repeat it', async () => {
    const { write, watcher, onLoad, next } = await watch();
    write({ 'policies/shop.yaml': policy('path: /a') });
    await watcher.reload();
    expect(onLoad).toHaveBeenCalledOnce();
    expect((await next()).paths).toEqual(['/a']);
  });

  test('waits its turn, and a failure ends nothing', async () => {
    const { write, watcher, onLoad, next } = await watch();
    onLoad.mockImplementationOnce(() => new Promise((_, reject) => setTimeout(reject, 5000, new Error('Failed'))));
    const results = Promise.allSettled([watcher.reload(), watcher.reload()]);
    await pass(4000);
    expect(onLoad).toHaveBeenCalledOnce();
    await pass(1000);
    expect(await results).toMatchObject([{ status: 'rejected' }, { status: 'fulfilled' }]);
    onLoad.mockClear();
    write({ 'policies/shop.yaml': policy('path: /a') });
    expect((await next()).paths).toEqual(['/a']);
  });

  test('does nothing after stop, which leaves no timer', async () => {
    const { write, watcher, onLoad } = await watch();
    write({ 'policies/shop.yaml': policy('path: /a') });
    await pass(500);
    watcher.stop();
    await watcher.reload();
    expect(vi.getTimerCount()).toBe(0);
    expect(onLoad).not.toHaveBeenCalled();
  });
});
