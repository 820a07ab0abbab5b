import { readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { serveGateway } from '../../src/serve.ts';
import { chat, said, stage, stepOf, TWO_STEP_TOOLS, TWO_STEPS, tool } from '../gate/support.ts';
import { ALLOW_ALL } from '../protocol/support/wire.ts';
import { redisForTest, tempFolder } from '../store/support.ts';
import { ERAS, post, rawClient, reasonOf } from '../support/clients.ts';
import { prepare } from '../support/gateway.ts';
import { describeWith } from '../support/programs.ts';
import { mock } from '../upstream/support/mock.ts';
import { ADMIN, api, operate, TOKEN, toolgate } from './support.ts';

const NOTES = `${ALLOW_ALL}\nanonymous: true\nstate: { note: "" }\neffects: [{ after: note, set: { note: args.text } }]`;
const SMALL = { ...ADMIN, limits: { storage: { perUser: '1MiB', anonymous: '1MiB' } } };
const PADDED = { experimental: { padding: { text: 'x'.repeat(63_000) } } };
const large = { text: 'x'.repeat(200_000) };

test.each(ERAS)(
  'a client of %s who has filled their storage gets no new conversation, and keeps the old',
  async (era) => {
    const { gateway, client, forwarded } = await stage(NOTES, { note: {} }, { config: SMALL });
    const ann = await client(era, { user: 'ann' });
    for (let index = 0; index < 6; index++)
      expect(reasonOf(await ann.call('note', large, chat(`${index}`)))).toBeUndefined();
    const refused = await ann.call('note', large, chat('more'));
    expect([reasonOf(refused), refused.result.content[0].text]).toEqual([
      'limit',
      expect.stringContaining('limits.storage.perUser'),
    ]);
    expect(forwarded()).toHaveLength(6);
    expect((await ann.call('note', large, chat('0'))).result).toMatchObject(said('done'));
    expect((await (await client(era, { user: 'bob' })).call('note', large)).result).toMatchObject(said('done'));

    expect((await operate(gateway, 'state', 'reset', '--user', 'ann', '--all')).stdout).toBe(
      'Deleted 6 conversations.\n',
    );
    expect((await ann.call('note', large, chat('more'))).result).toMatchObject(said('done'));
  },
);

test('anonymous callers share one budget, apart from the signed-in', async () => {
  const { gateway, client } = await stage(NOTES, { note: {} }, { config: SMALL });
  const answers = [];
  for (let index = 0; index < 7; index++)
    answers.push(await (await rawClient('2026', gateway.url)).call('note', large, chat(`${index}`)));
  expect(answers.at(-1).result.content[0].text).toContain('limits.storage.anonymous');
  expect((await (await client('2026')).call('note', large)).result).toMatchObject(said('done'));
});

test('a session with an upstream counts too, and its refusal names the budget', async () => {
  const config = { limits: { storage: { perUser: '2KiB' } } };
  const { client } = await stage(ALLOW_ALL, { run: {} }, { config, era: 'sessions' });
  const ann = await client('2026');
  for (let index = 0; index < 10; index++) await ann.call('run', {}, chat(`${index}`));
  expect((await ann.call('run', {}, chat('more'))).result.content[0].text).toContain('limits.storage.perUser');
  expect((await ann.call('run', {}, chat('0'))).result).toMatchObject(said('done'));
});

test('a flood of large sessions replaces its own, and leaves room for conversations', async () => {
  const { gateway, client } = await stage(NOTES, { note: {} }, { config: SMALL });
  const capabilities = { experimental: { padding: { text: 'x'.repeat(30_000) } } };
  for (let count = 0; count < 60; count++) {
    expect((await (await client('2025', { capabilities })).request('ping')).status).toBe(200);
  }
  const { storage } = (await api(gateway, 'GET', '/state/conversations?user=user-1')).json();
  expect(storage).toEqual({ bytes: expect.closeTo(120_000, -5), limit: 2 ** 20 });
});

test.each([
  ['initialize', { protocolVersion: '2025-11-25', capabilities: PADDED, clientInfo: { name: 'test', version: '1' } }],
  ['logging/setLevel', { level: 'info' }],
])('a flood of %s that writes large sessions is refused, and other sessions go on', async (method, params) => {
  const { client } = await stage(NOTES, { note: {} });
  const ann = await client('2025', { user: 'ann', capabilities: PADDED });
  const replies = [];
  do replies.push(await ann.request(method, params));
  while (replies.at(-1).status === 200 && replies.length < 500);

  expect(replies.length).toBeGreaterThan(60);
  expect(replies.at(-1)).toMatchObject({ status: 503, text: expect.stringContaining('characters a second') });
  for (const other of [{ user: 'ann' }, { user: 'bob', capabilities: PADDED }])
    expect((await (await client('2025', other)).request('ping')).status).toBe(200);
});

test("state list shows a user's conversations, newest first, and nobody else's", async () => {
  const { gateway, client } = await stage(TWO_STEPS, TWO_STEP_TOOLS, { config: ADMIN });
  const [ann, bob] = [await client('2026', { user: 'ann' }), await client('2026', { user: 'bob' })];
  await ann.call('next', {}, chat('old'));
  await ann.call('finish', {}, chat('old'));
  await bob.call('next', {}, chat('his'));
  await ann.call('next', {}, chat('new\u001b[2J'));
  const { stdout } = await operate(gateway, 'state', 'list', '--user', 'ann');
  expect(stdout).toMatch(
    /^\S+ {2}test {2}new<U\+001B>\[2J {2}step second\n\S+ {2}test {2}old {2}step first\n2 conversations/,
  );
  await expect.poll(gateway.audit).toContainEqual(expect.objectContaining({ method: 'state/list', user: 'ann' }));
});

test.each([
  ['user', []],
  ['conversation', ['--conversation', 'c']],
  ['args.account', ['--by', '7']],
  ['[args.account, user.id]', ['--by', '[7, "ann"]']],
])('state reset --limit starts a count by %s anew, and no other', async (by, options) => {
  const rule = (id: string) => `{ id: ${id}, tools: ${id}, limit: { calls: 1, per: 1d, by: ${by} } }`;
  const policy = `${ALLOW_ALL}\nrules: [${rule('pay')}, ${rule('send')}]`;
  const { gateway, client } = await stage(policy, { pay: {}, send: {} }, { config: ADMIN });
  const ann = await client('2026', { user: 'ann' });
  const reasons = async () => [
    reasonOf(await ann.call('pay', { account: 7 }, chat('c'))),
    reasonOf(await ann.call('send', { account: 7 }, chat('c'))),
  ];
  await reasons();
  const reset = await operate(gateway, 'state', 'reset', '--user', 'ann', '--limit', 'pay', ...options);
  expect(reset.stdout).toBe('The count of pay starts anew.\n');
  expect(await reasons()).toEqual([undefined, 'limit']);
  expect((await api(gateway, 'DELETE', '/state/limits?user=ann&limit=pai')).text).toContain('It has: pay, send.');
  await expect.poll(gateway.audit).toContainEqual(expect.objectContaining({ method: 'state/reset', rule: 'pay' }));
});

test('a damaged backup changes nothing, and a failed export keeps the last one', async () => {
  const { gateway, client } = await stage(TWO_STEPS, TWO_STEP_TOOLS, { config: ADMIN });
  const ann = await client('2026');
  await ann.call('next', {}, chat('line\u2028break'));
  const file = join(tempFolder(), 'backup.jsonl');
  await operate(gateway, 'state', 'export', file);
  const whole = readFileSync(file, 'utf8');
  expect(statSync(file).mode & 0o777).toBe(0o600);
  await ann.call('finish', {}, chat('line\u2028break'));
  const step = async () => stepOf(await ann.call('look', {}, chat('line\u2028break')));

  for (const [text, message] of [
    [whole.replace(/\{"records.*/, ''), 'cut short'],
    [whole.replace('"partition":"', '"partition":"}:'), 'Line 2'],
    [whole.replace('"format":1', '"format":2'), 'format 2'],
    ['{}', 'not a backup'],
  ]) {
    writeFileSync(`${file}.bad`, text);
    expect(await operate(gateway, 'state', 'import', `${file}.bad`)).toMatchObject({
      code: 2,
      stderr: expect.stringContaining(message),
    });
  }
  expect(await step()).toBe('first');
  expect((await toolgate(['state', 'export', file, '--url', gateway.adminUrl, '--token', 'wrong'])).code).toBe(2);
  expect(readFileSync(file, 'utf8')).toBe(whole);

  await api(gateway, 'POST', '/blocks', { kind: 'user', name: 'later' });
  const input = `\uFEFF${whole.replaceAll('\n', '\r\n')}`;
  const imported = await toolgate(['state', 'import', '-', '--url', gateway.adminUrl, '--token', TOKEN], { input });
  expect(imported.stdout).toContain('1 replaced');
  expect(await step()).toBe('second');
  expect((await api(gateway, 'GET', '/blocks')).json().blocks).toHaveLength(1);
});

describeWith(['redis-server'], 'a store that moves to Redis', () => {
  const POLICY = `upstreams: up
userState: { paid: 0 }
allow: { tools: [pay, sure] }
rules:
  - { id: budget, tools: pay, limit: { sum: args.amount, max: 100, per: 1h } }
  - { tools: sure, confirm: Sure? }
${TWO_STEPS}  - { after: pay, set: { userState.paid: userState.paid + args.amount } }`;

  test.each(['running', 'stopped'])('from a %s gateway loses nothing', async (how) => {
    const redis = await redisForTest();
    const upstream = await mock({
      'tools/list': () => ({ tools: ['look', 'next', 'finish', 'pay', 'sure'].map((name) => tool(name)) }),
    });
    const files = await prepare({ policy: POLICY, upstreams: { up: upstream.url }, config: ADMIN });
    onTestFinished(files.remove);
    const [backup, onRedis] = [join(files.folder, 'state.jsonl'), join(files.folder, 'redis.yaml')];
    writeFileSync(onRedis, JSON.stringify({ ...files.settings, store: redis.url }));
    const start = async (file: string) => {
      const gateway = await serveGateway(file);
      onTestFinished(gateway.close);
      return { ...gateway, url: `${gateway.url}/mcp` };
    };

    const old = await start(files.configFile);
    const token = await files.token('ann');
    const session = await rawClient('2025', old.url, { token });
    const modern = await rawClient('2026', old.url, { token, capabilities: { elicitation: {} } });
    await session.call('next', {}, chat('c'));
    await session.call('pay', { amount: 70 }, chat('c'));
    const { requestState } = (await modern.call('sure', {}, chat('c'))).result;
    await api(old, 'POST', '/blocks', { kind: 'user', name: 'mallory' });
    const { storage } = (await api(old, 'GET', '/state/conversations?user=ann')).json();

    if (how === 'stopped') {
      await old.close();
      expect((await toolgate(['state', 'export', backup, '--offline', '-c', files.configFile])).code).toBe(0);
      expect((await toolgate(['state', 'import', backup, '--offline', '-c', onRedis])).code).toBe(0);
    }
    const moved = await start(onRedis);
    if (how === 'running') {
      expect((await operate(old, 'state', 'export', backup)).code).toBe(0);
      expect((await operate(moved, 'state', 'import', backup)).code).toBe(0);
    }

    const recordsIn = (text: string) =>
      text
        .trim()
        .split('\n')
        .slice(1, -1)
        .map((line) => JSON.parse(line));
    const arrived = recordsIn((await api(moved, 'GET', '/state/export')).text);
    for (const { expiresAt, ...record } of recordsIn(readFileSync(backup, 'utf8'))) {
      // Each gateway notes its own address there.
      if (record.name === 'namespaces') continue;
      expect(arrived).toContainEqual({ ...record, expiresAt: expiresAt && expect.closeTo(expiresAt, -4) });
    }
    expect((await api(moved, 'GET', '/state/conversations?user=ann')).json().storage).toEqual(storage);

    const call = async (client, params: object) => {
      const { body, headers } = client.compose('tools/call', { ...params, _meta: chat('c') });
      return (await post(moved.url, body, headers)).answer;
    };
    expect(stepOf(await call(session, { name: 'look' }))).toBe('second');
    expect(reasonOf(await call(session, { name: 'pay', arguments: { amount: 31 } }))).toBe('limit');
    const inputResponses = { 'toolgate/confirm': { action: 'accept' } };
    expect((await call(modern, { name: 'sure', requestState, inputResponses })).result.content[0].text).toBe('done');
    const mallory = await rawClient('2026', moved.url, { token: await files.token('mallory') });
    expect(reasonOf(await mallory.call('look'))).toBe('blocked');
    await expect
      .poll(() => files.audit().map(({ method }) => method))
      .toEqual(expect.arrayContaining(['state/export', 'state/import']));
  });
});
