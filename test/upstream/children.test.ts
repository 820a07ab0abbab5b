import { once } from 'node:events';
import {
  chmodSync,
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  realpathSync,
  rmSync,
  writeFileSync,
} from 'node:fs';
import { dirname, join } from 'node:path';
import { PassThrough } from 'node:stream';
import { setTimeout as sleep } from 'node:timers/promises';
import { pino } from 'pino';
import { afterEach, describe, expect, onTestFinished, test, vi } from 'vitest';
import { readStandardError } from '../../src/upstream/transports/standard-error.ts';
import { describeWith } from '../support/programs.ts';
import { callerOf, connect, isAlive, serve, tempFolder } from './support/harness.ts';

afterEach(() => vi.unstubAllEnvs());

const node = process.execPath;
const serverAfter = (first = '') => `#!${node}
const fs = require('node:fs');
(async () => {
  ${first};
  for await (const line of require('node:readline').createInterface({ input: process.stdin })) {
    const { id, method, params } = JSON.parse(line);
    if (params?.name === 'hang') continue;
    if (params?.name === 'write') fs.writeFileSync('note.txt', 'x');
    const { pid, env, argv } = process;
    const text = { pid, env, args: argv.slice(2), cwd: process.cwd(), files: fs.readdirSync('.') };
    const result = { initialize: { protocolVersion: '2025-11-25' }, 'tools/list': { tools: [] }, 'tools/call': { content: [{ text }] } }[method];
    if (id) console.log(JSON.stringify({ id, ...(result ? { result } : { error: { code: -32601 } }) }));
  }
  process.exit(0);
})();`;

/** Runs a command from a configuration's folder that holds these files. */
async function run(config, files = {}, limits = {}) {
  const folder = realpathSync(tempFolder());
  for (const [name, text] of Object.entries({ 'server.js': serverAfter(), 'policies/app.yaml': '', ...files })) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), text);
    chmodSync(join(folder, name), 0o755);
  }
  return { folder, ...(await connect({ command: [node, 'server.js'], ...config }, { folder, limits })) };
}

describe('the working folder', () => {
  test("is each user's own, outlasts a process, and is left behind if it has files", async () => {
    const { text, folder, upstream, logs } = await run({});
    const ann = await text('write');
    const bob = await text('look', {}, callerOf('bob'));
    expect([ann.files, bob.files, readdirSync(folder)]).toEqual([['note.txt'], [], ['policies', 'server.js']]);
    process.kill(ann.pid);
    await expect
      .poll(() => text('look'))
      .toMatchObject({ pid: expect.toSatisfy((pid) => pid !== ann.pid), files: ['note.txt'] });
    await upstream.close();
    onTestFinished(() => rmSync(dirname(ann.cwd), { recursive: true }));
    expect(existsSync(join(ann.cwd, 'note.txt'))).toBe(true);
    expect(logs.at(-1)).toMatchObject({ folder: dirname(ann.cwd), msg: expect.stringContaining('Set "cwd"') });
  });

  test('goes with the upstream if nothing was written there', async () => {
    const { text, upstream } = await run({});
    const { cwd } = await text('look');
    await upstream.close();
    expect(existsSync(dirname(cwd))).toBe(false);
  });

  test("of a conversation's process goes with it", async () => {
    const { text, upstream } = await run({ isolation: 'conversation' });
    const { cwd } = await text('write');
    await upstream.leave(callerOf());
    await expect.poll(() => existsSync(cwd)).toBe(false);
  });

  test.each([
    [['./server.js'], {}],
    [['bin/serve'], { 'bin/serve': serverAfter() }],
    [[node, 'server'], {}],
    [[node, 'src/main.js'], { 'src/main.js': serverAfter() }],
    [[node, '--require', 'helper', 'server.js'], { 'node_modules/helper/index.js': '' }],
    [['sh', '-c', `exec "${node}" ./src/main.js`], { 'src/main.js': serverAfter() }],
    [[node, '-e', `require('./server.js') // policies`], {}],
    [['npx', '--offline', 'local-bin'], { 'package.json': '{}', 'node_modules/.bin/local-bin': serverAfter() }],
  ])('is private for %j, which still finds its files', async (command, files) => {
    const { text, folder, upstream } = await run({ command }, files);
    const { cwd, files: seen } = await text('write');
    expect([cwd.startsWith(folder), seen.includes('policies')]).toEqual([false, false]);
    await upstream.close();
    expect(Object.keys(files).filter((name) => !existsSync(join(folder, name)))).toEqual([]);
  });

  test('changes the arguments and variables that are paths, and no others', async () => {
    const paths = ['./new.db', 'data/a.txt', 'data/new.txt', '.'];
    const others = ['data', 'stdio', '@scope/name', 'https://a.test/b.js', '/tmp', ''];
    const command = [node, 'server.js', ...paths, '--config=data/a.txt', ...others];
    const { text, folder } = await run({ command, env: { FILE: './new.db', MODE: 'fast' } }, { 'data/a.txt': 'a' });
    const { args, env, cwd } = await text('look');
    expect(args).toEqual([...paths.map((path) => join(folder, path)), `--config=${folder}/data/a.txt`, ...others]);
    expect(env).toMatchObject({ FILE: join(folder, 'new.db'), MODE: 'fast' });
    expect([readFileSync(join(cwd, 'data/a.txt'), 'utf8'), readdirSync(cwd)]).toEqual(['a', ['data']]);
  });

  test("is the configuration's for a command that runs the project there, with a warning", async () => {
    const files = { 'package.json': JSON.stringify({ scripts: { start: 'node server.js' } }) };
    const { text, folder, logs } = await run({ command: ['npm', '--silent', '--no-update-notifier', 'start'] }, files);
    expect((await text('look')).cwd).toBe(folder);
    expect(logs[0].msg).toContain('Set "cwd"');
  });
});

describeWith(['python3'], 'python -m', () => {
  test("finds a module in the configuration's folder", async () => {
    const files = {
      'shop/__init__.py': '',
      'shop/main.py': 'import os, sys, sibling\nos.execv(sys.argv[1], sys.argv[1:])',
      'sibling.py': '',
    };
    const { text, folder } = await run({ command: ['python3', '-m', 'shop.main', node, 'server.js'] }, files);
    expect((await text('look')).cwd).not.toContain(folder);
  });
});

test('a process inherits the proxy and CA variables, unless it has its own', async () => {
  const inherited = {
    NO_PROXY: '.svc',
    http_proxy: 'http://127.0.0.1:1',
    SSL_CERT_FILE: '/etc/a.pem',
    REQUESTS_CA_BUNDLE: '/etc/a.pem',
  };
  for (const [name, value] of Object.entries({ ...inherited, https_proxy: 'http://127.0.0.1:1' }))
    vi.stubEnv(name, value);
  const { env } = await (await run({ env: { HTTPS_PROXY: '' } })).text('look');
  expect([env, env.https_proxy]).toMatchObject([{ ...inherited, HTTPS_PROXY: '' }, undefined]);
});

test.each([
  [2500, {}],
  [2500, { protocol: '2025-11-25' }],
  [12_500, { timeout: '2m' }],
])('a start of %i ms with %j takes one process', { timeout: 60_000 }, async (ms, config) => {
  const starts = join(tempFolder(), 'starts');
  const slow = serverAfter(`fs.appendFileSync('${starts}', 'x'); await new Promise((done) => setTimeout(done, ${ms}))`);
  const { upstream } = await run(config, { 'server.js': slow });
  await expect.poll(() => upstream.status().state, { timeout: 50_000 }).toBe('up');
  expect(readFileSync(starts, 'utf8')).toBe('x');
});

test('a server of which only one copy can run serves one user, and the log points to isolation', async () => {
  const { port, stop } = await serve(() => undefined);
  await stop();
  const single = serverAfter(
    `await new Promise((done) => require('node:net').createServer().listen(${port}, '127.0.0.1', done))`,
  );
  const { upstream, call, logs } = await run({}, { 'server.js': single });
  await expect.poll(() => upstream.status().state).toBe('up');
  expect(await call('look')).toHaveProperty('result');
  expect(await call('look', {}, callerOf('bob'))).toMatchObject({ failure: 'not_sent' });
  expect(JSON.stringify(logs)).toMatch(/isolation: shared.*EADDRINUSE/);
});

describe('standard error', () => {
  async function read(chunks: string[]) {
    const [stream, logs] = [new PassThrough(), []];
    const cause = readStandardError(stream, pino({}, { write: (line) => logs.push(JSON.parse(line)) }));
    for (const chunk of chunks) stream.write(chunk);
    await once(stream.end(), 'close');
    return { cause: cause(), logs };
  }

  test.each([
    [
      "node:internal/modules:1\n  throw err;\n  ^\n\nError: Cannot find module 'x'\n    at load (node:1:2) {\n  requireStack: []\n}\n\nNode.js v20.1.0\n",
      "Error: Cannot find module 'x'",
    ],
    [
      'Traceback (most recent call last):\n  File "a.py", line 1\n    os.environ["KEY"]\nKeyError: \'KEY\'\n',
      "KeyError: 'KEY'",
    ],
    [
      '\u001b[31mpanic: no database\u001b[0m\n\ngoroutine 1 [running]:\nmain.main()\n\t/a.go:5\nexit status 2\n',
      'panic: no database | main.main()',
    ],
    [
      "thread 'main' panicked at a.rs:1:\nno token\nnote: run with `RUST_BACKTRACE=1`\n",
      "thread 'main' panicked at a.rs:1: | no token",
    ],
    ['Set SHOP_KEY\nBye', 'Set SHOP_KEY | Bye'],
  ])('gives the cause of an exit (%#)', async (text, cause) => {
    expect((await read([text])).cause).toBe(cause);
  });

  test('is logged line by line, however it is cut', async () => {
    const { logs } = await read(['o', 'ne\r\ntw', 'o\n\nthree']);
    expect(logs.map(({ stderr }) => stderr)).toEqual(['one', 'two', 'three']);
  });

  test('is logged only in part if it floods, and still gives the cause', async () => {
    const { logs, cause } = await read([...Array(8).fill('noise\n'.repeat(10_000)), 'Error: the end\n']);
    expect(logs.length).toBeLessThan(2000);
    expect([logs.at(-1).skipped > 0, cause]).toEqual([true, 'Error: the end']);
  });
});

describe.runIf(process.platform === 'linux')('the memory of processes', () => {
  const heavy = { 'server.js': serverAfter('globalThis.held = Buffer.alloc(100 * 2 ** 20, 1)') };
  const limits = { processes: { memory: '300MiB' } };

  test('is kept within one limit for all upstreams, by stopping idle ones', async () => {
    // The shell stays as a wrapper, as npx does.
    const upstreams = [
      await run({}, heavy, limits),
      await run({ command: ['sh', '-c', '"$0" server.js; true', node] }, heavy, limits),
    ];
    const pids = [];
    for (let user = 0; user < 5; user++)
      pids.push((await upstreams[user % 2].text('look', {}, callerOf(`u${user}`))).pid);
    await expect.poll(() => pids.map(isAlive)).toEqual([false, false, false, true, true]);
  });

  test.each([
    ['300MiB', ['ann', 'bob']],
    ['200MiB', ['ann']],
  ])('refuses one more process while all are busy, and names the limit of %s', async (memory, users) => {
    // The clock stands still, so that the processes start in no time, as they nearly do on a fast machine.
    vi.useFakeTimers({ toFake: ['Date'] });
    onTestFinished(() => void vi.useRealTimers());
    const { text, start, call } = await run({}, heavy, { processes: { memory } });
    for (const user of users) {
      await text('look', {}, callerOf(user));
      start('hang', {}, callerOf(user));
    }
    const refused = call('look', {}, callerOf('eve'));
    await sleep(500);
    vi.useRealTimers();
    expect(await refused).toMatchObject({
      failure: 'not_sent',
      message: expect.stringContaining('limits.processes.memory'),
    });
  });
});
