import { execFile } from 'node:child_process';
import { expect, test } from 'vitest';
import { reasonOf } from '../support/clients.ts';
import { CLI } from '../support/gateway.ts';
import { chat, stage, stepOf, TWO_STEP_TOOLS, TWO_STEPS } from './support.ts';

const TOKEN = 'an-admin-token-for-tests';
const POLICY = `state: { n: 0 }\nuserState: { tier: basic }${TWO_STEPS}`;
const config = { admin: { listen: '127.0.0.1:0', token: TOKEN } };

const state = (gateway, ...args) =>
  new Promise((resolve) => {
    const env = { ...process.env, TOOLGATE_ADMIN_TOKEN: TOKEN };
    execFile(process.execPath, [CLI, 'state', ...args, '--url', gateway.adminUrl], { env }, (error, stdout, stderr) =>
      resolve({ code: error?.code ?? 0, stdout, stderr }),
    );
  });

const api = (gateway, method, query, body = undefined, token = TOKEN) =>
  fetch(`${gateway.adminUrl}/api/state?${query}`, { method, body, headers: { authorization: `Bearer ${token}` } });

test('toolgate state reads, moves and resets a conversation and a user, audited', async () => {
  const { gateway, client } = await stage(POLICY, TWO_STEP_TOOLS, { config });
  const { call } = await client('2026');
  const where = ['--user', 'user-1', '--conversation', 'c'];
  const get = async () => JSON.parse((await state(gateway, 'get', ...where, '--json')).stdout);
  expect(await get()).toMatchObject({ stored: false, step: 'first', state: { n: 0 }, userState: { tier: 'basic' } });

  const { stdout } = await state(
    gateway,
    'set',
    ...where,
    '--step',
    'second',
    'n=9007199254740993',
    'userState.tier=gold',
  );
  expect(stdout).toContain('step = second\nstate.n = 9007199254740993\nuserState.tier = "gold"');
  expect(stepOf(await call('look', {}, chat('c')))).toBe('second');

  await state(gateway, 'reset', ...where);
  expect(await get()).toMatchObject({ step: 'first', state: { n: 0 }, userState: { tier: 'gold' } });
  await state(gateway, 'reset', '--user', 'user-1');
  expect(await get()).toMatchObject({ userState: { tier: 'basic' } });

  expect(gateway.audit().find(({ method }) => method === 'state/set')).toMatchObject({
    user: 'user-1',
    conversation: 'c',
    nextStep: 'second',
    detail: 'state.n, userState.tier',
  });
  expect(await state(gateway, 'set', ...where, '--step', 'secnd')).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('Did you mean "second"'),
  });
});

test('an operator can clear an unsettled tool', async () => {
  const next = (_args, { response }) => void response.writeHead(504).end();
  const { gateway, client } = await stage(POLICY, { ...TWO_STEP_TOOLS, next }, { config });
  const { call } = await client('2026');
  await call('next');
  expect((await (await api(gateway, 'GET', 'user=user-1')).json()).unsettled).toMatchObject([{ tool: 'up/next' }]);
  await api(gateway, 'PATCH', 'user=user-1', '{"settle":true}');
  expect(reasonOf(await call('next'))).toBe('unavailable');
});

test('the API refuses bad edits, and changes nothing', async () => {
  const { gateway } = await stage(POLICY, TWO_STEP_TOOLS, { config });
  for (const [query, body] of [
    ['user=u', '{"step":"second","state":{"n":"text"}}'],
    ['user=u', '{"stpe":"second"}'],
    ['user=u', '{'],
    ['user=u&policy=other', '{}'],
    ['user=u&converstion=c', '{"step":"second"}'],
    ['', '{"step":"second"}'],
  ]) {
    expect((await api(gateway, 'PATCH', query, body)).status).toBe(400);
  }
  expect(await (await api(gateway, 'GET', 'user=u')).json()).toMatchObject({ stored: false });
});

test('the API needs its own token, and is off without one', async () => {
  const [on, off] = [await stage(POLICY, TWO_STEP_TOOLS, { config }), await stage(POLICY, TWO_STEP_TOOLS)];
  const userToken = await on.gateway.token('u', { roles: ['admin'] });
  expect((await api(on.gateway, 'GET', 'user=u', undefined, userToken)).status).toBe(401);
  expect((await api(off.gateway, 'GET', 'user=u')).status).toBe(404);
});
