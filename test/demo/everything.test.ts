import { spawn } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { afterAll, beforeAll, expect, onTestFinished, test, vi } from 'vitest';
import { listen } from '../../src/demo/servers/listen.ts';
import { connect, ERAS, reasonOf } from '../support/clients.ts';
import { startGateway, type TestGateway } from '../support/gateway.ts';
import { namesOf, stepOf } from './giftgenius.ts';

const pathOf = (path) => fileURLToPath(new URL(`../../${path}`, import.meta.url));
const PROGRAM = pathOf('node_modules/@modelcontextprotocol/server-everything/dist/index.js');
const LOOPBACK_ONLY = pathOf('bench/subjects/loopback-only.js');

const POLICY = `
upstreams: everything
steps:
  greeting: { tools: echo }
  working: { tools: [get-sum, get-structured-content] }
effects:
  - { after: echo, step: working }
`;

let server: ReturnType<typeof spawn>;
let gateway: TestGateway;

beforeAll(async () => {
  const { url, close } = await listen(async () => {});
  await close();
  const env = { PORT: new URL(url).port };
  server = spawn(process.execPath, ['--import', LOOPBACK_ONLY, PROGRAM, 'streamableHttp'], { env, stdio: 'ignore' });
  await vi.waitFor(() => fetch(url), { timeout: 60_000, interval: 100 });
  gateway = await startGateway({ policy: POLICY, upstreams: { everything: url } });
});

afterAll(async () => {
  await gateway?.close();
  server.kill();
});

test.each(ERAS)('a two-step policy gates server-everything for a client of %s', async (era) => {
  const client = await connect(era, gateway.url, { token: await gateway.token(era) });
  onTestFinished(() => client.close());
  const call = (name, args = {}) => client.callTool({ name, arguments: args });
  const expectList = async (live) =>
    expect(namesOf(await client.listTools())).toEqual(
      era === '2025' ? live : ['echo', 'get-structured-content', 'get-sum'],
    );

  await expectList(['echo']);
  expect(reasonOf(await call('get-sum', { a: 2, b: 3 }))).toBe('step');
  await expect(call('get-env')).rejects.toMatchObject({ code: -32602 });

  const failed = await call('echo', { message: 42 });
  expect([failed.isError, reasonOf(failed), stepOf(failed)]).toEqual([true, undefined, 'greeting']);
  expect((await call('echo', { message: 'hello' })).content[0].text).toBe('Echo: hello');

  await expectList(['get-structured-content', 'get-sum']);
  expect((await call('get-sum', { a: 2, b: 3 })).content[0].text).toBe('The sum of 2 and 3 is 5.');
  expect((await call('get-structured-content', { location: 'Chicago' })).structuredContent).toMatchObject({
    temperature: expect.any(Number),
    instructions: { current_step: 'working' },
  });
  expect(reasonOf(await call('echo', { message: 'again' }))).toBe('step');
});
