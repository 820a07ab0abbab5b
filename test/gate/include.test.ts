import { mkdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { ToolListChangedNotificationSchema } from '@modelcontextprotocol/sdk/types.js';
import { describe, expect, onTestFinished, test } from 'vitest';
import { serveGateway } from '../../src/serve.ts';
import { commandLine } from '../authoring/support.ts';
import { redisForTest } from '../store/support.ts';
import { connectLegacy, rawClient, reasonOf } from '../support/clients.ts';
import { prepare } from '../support/gateway.ts';
import { describeWith } from '../support/programs.ts';
import { mock } from '../upstream/support/mock.ts';
import { chat, said, tool } from './support.ts';

const BASELINE = `
userState: { tainted: false, claimed: false, notes: 0 }
rules:
  - { tools: send, require: "!userState.tainted", message: Not after reading mail. }
  - { tools: claim, require: "!userState.claimed", message: Only once. }
  - { tools: report, require: userState.notes == args.notes }
  - { id: spending, tools: [pay, other/wire], limit: { sum: args.amount, max: 100, per: 1d } }
effects:
  - { before: read, set: { userState.tainted: true } }
  - { after: claim, set: { userState.claimed: true } }
  - { before: note, set: { userState.notes: userState.notes + 1 } }`;

const team = (name: string, more = 'include: [../common/baseline.yaml]') =>
  `name: ${name}\npath: /${name}\nupstreams: up\nallow: { tools: "*" }\n${more}\n`;

/** Two endpoints on one baseline, in front of one upstream. */
async function twoTeams(files: Record<string, string> = {}, config = {}) {
  const names = ['read', 'send', 'claim', 'pay', 'note', 'report'];
  const upstream = await mock({
    'tools/list': () => ({ tools: names.map((name) => tool(name)) }),
    'tools/call': () => said('done'),
  });
  const project = await prepare({ policy: team('a'), upstreams: { up: upstream.url }, config });
  onTestFinished(project.remove);
  const write = (name: string, text: string) => {
    mkdirSync(dirname(join(project.folder, name)), { recursive: true });
    writeFileSync(join(project.folder, name), text);
  };
  for (const [name, text] of Object.entries({
    'policies/b.yaml': team('b'),
    'common/baseline.yaml': BASELINE,
    ...files,
  }))
    write(name, text);

  async function serve() {
    const gateway = await serveGateway(project.configFile);
    onTestFinished(gateway.close);
    const call = async (endpoint: string, name: string, args = {}, { user = 'ann', conversation = 'one' } = {}) => {
      const client = await rawClient('2026', `${gateway.url}/${endpoint}`, { token: await project.token(user) });
      return reasonOf(await client.call(name, args, chat(conversation))) ?? 'ok';
    };
    return { gateway, call };
  }
  return { write, serve, toolgate: commandLine(project.folder), token: project.token };
}

/** Races calls over both endpoints of all the replicas. */
async function expectOrderlyRaces(replicas) {
  const race = (name: string, conversations: number) =>
    Promise.all(
      Array.from({ length: 12 }, (_, at) =>
        replicas[(at >> 1) % replicas.length].call(
          at % 2 ? 'a' : 'b',
          name,
          {},
          { conversation: `c${at % conversations}` },
        ),
      ),
    );
  expect((await race('claim', 12)).filter((outcome) => outcome === 'ok')).toHaveLength(1);
  expect(new Set(await race('note', 3))).toEqual(new Set(['ok']));
  expect(await replicas[0].call('a', 'report', { notes: 12 })).toBe('ok');
}

describeWith(['redis-server'], 'policies that include one file, on two replicas', () => {
  test('let only one of many racing calls claim, and lose or repeat no write', async () => {
    const { serve } = await twoTeams({}, { store: (await redisForTest()).url });
    await expectOrderlyRaces([await serve(), await serve()]);
  });
});

describe('policies that include one file', () => {
  test('share its userState and its limits, for each user', async () => {
    const { call } = await (await twoTeams()).serve();
    expect([await call('b', 'send'), await call('a', 'read'), await call('b', 'send')]).toEqual([
      'ok',
      'ok',
      'condition',
    ]);
    expect(await call('b', 'send', {}, { user: 'bo' })).toBe('ok');
    expect([await call('a', 'pay', { amount: 60 }), await call('b', 'pay', { amount: 60 })]).toEqual(['ok', 'limit']);
    expect(await call('b', 'pay', { amount: 60 }, { user: 'bo' })).toBe('ok');
  });

  test("tell a user's session at one endpoint when a call at another changes its list", async () => {
    const { serve, token } = await twoTeams({ 'policies/b.yaml': `${team('b')}listing: live` });
    const { call, gateway } = await serve();
    const client = await connectLegacy(`${gateway.url}/b`, { token: await token('ann') });
    onTestFinished(() => client.close());
    let notices = 0;
    client.setNotificationHandler(ToolListChangedNotificationSchema, () => void notices++);
    await client.listTools();
    // The session's stream opens in the background, so the change is made until it is heard.
    await expect.poll(async () => (await call('a', 'note')) && notices, { timeout: 15_000 }).toBeGreaterThan(0);
  });

  test('let only one of many racing calls claim, and lose or repeat no write', async () => {
    await expectOrderlyRaces([await (await twoTeams()).serve()]);
  });

  test('follow an edit of it, and keep the last good one while it is broken', async () => {
    const { serve, write } = await twoTeams();
    const { call, gateway } = await serve();
    write('common/baseline.yaml', `${BASELINE}\ninject: { tools: pay, args: { amount: 101 } }`);
    await expect.poll(() => call('b', 'pay', { amount: 0 }), { timeout: 15_000 }).toBe('limit');
    write('common/baseline.yaml', 'rules: [');
    await gateway.reload();
    expect(await call('a', 'pay', { amount: 0 })).toBe('limit');
  });

  test('keep a mark that moves from a policy to the file', async () => {
    const { serve, write } = await twoTeams({ 'policies/b.yaml': team('b', BASELINE.replace(', other/wire', '')) });
    const { call, gateway } = await serve();
    await call('b', 'read');
    write('policies/b.yaml', team('b'));
    await gateway.reload();
    expect(await call('b', 'send')).toBe('condition');
  });

  test('apply its rules on results', async () => {
    const baseline = 'results: [{ tools: read, require: result.text != "done" }]';
    const { call } = await (await twoTeams({ 'common/baseline.yaml': baseline })).serve();
    expect([await call('a', 'read'), await call('b', 'read'), await call('b', 'send')]).toEqual([
      'result',
      'result',
      'ok',
    ]);
  });

  test('do not serve it, even from among the policies', async () => {
    const { serve } = await twoTeams({
      'policies/base.yaml': 'rules: [{ tools: pay, require: false }]',
      'policies/b.yaml': team('b', 'include: base.yaml'),
    });
    const { call, gateway } = await serve();
    expect([await call('a', 'pay', { amount: 1 }), await call('b', 'pay')]).toEqual(['ok', 'condition']);
    expect((await fetch(`${gateway.url}/mcp`, { method: 'POST' })).status).toBe(404);
  });
});

describe('a name in an included file that is close to one of the endpoint', () => {
  async function endpointWith(tools: string) {
    const offering = (...names: string[]) =>
      mock({ 'tools/list': () => ({ tools: names.map((name) => tool(name)) }), 'tools/call': () => said('done') });
    const [mail, crm] = [await offering('send_mail', 'read_file'), await offering('send_email')];
    const project = await prepare({
      policy: 'upstreams: mail\nallow: { tools: "*" }\ninclude: ../baseline.yaml',
      upstreams: { mail: mail.url, crm: crm.url },
    });
    onTestFinished(project.remove);
    writeFileSync(join(project.folder, 'baseline.yaml'), `rules: [{ tools: ${tools}, roles: admin }]`);
    const gateway = await serveGateway(project.configFile);
    onTestFinished(gateway.close);
    const client = await rawClient('2026', `${gateway.url}/mcp`, { token: await project.token() });
    const { answer } = await client.request('tools/list');
    const toolgate = commandLine(project.folder);
    await toolgate('lock');
    return { listed: answer.result.tools.map(({ name }) => name).sort(), code: (await toolgate('validate')).code };
  }

  test.each(['send_email', 'crm/send_mail', 'send_file'])('is no slip if it is another tool: %s', async (tools) => {
    expect(await endpointWith(tools)).toEqual({ listed: ['read_file', 'send_mail'], code: 0 });
  });

  test.each(['send_mial', 'maill/send_mail'])('is a slip if nobody has it: %s', async (tools) => {
    expect(await endpointWith(tools)).toEqual({ listed: ['read_file'], code: 2 });
  });
});

describe('the commands', () => {
  test('validate passes, and reports a mistake in the file once, at its own line', async () => {
    const { toolgate, write } = await twoTeams();
    expect(await toolgate('validate', '--strict')).toMatchObject({ code: 0 });
    expect(await toolgate('validate', '--strict', 'common/baseline.yaml')).toMatchObject({ code: 0 });
    write('common/baseline.yaml', BASELINE.replace('!userState.claimed', '!userState.clamed'));
    const { stdout } = await toolgate('validate');
    expect(stdout).toMatch(/^common\/baseline.yaml:5:\d+ Unknown variable[^$]*\n1 error/);
  });

  test.for([
    [{ 'policies/base.yaml': 'rules: [{ tools: pay, require: false }]' }, /no policy includes this file/],
    [
      { 'other/baseline.yaml': BASELINE, 'policies/b.yaml': team('b', 'include: ../other/baseline.yaml') },
      /both named baseline/,
    ],
    [{ 'policies/b.yaml': team('b', 'include: test.yaml') }, /test.yaml:2:7 An included file grants nothing/],
  ] as const)('validate refuses %j', async ([files, problem]) => {
    expect((await (await twoTeams(files)).toolgate('validate')).stdout).toMatch(problem);
  });

  test('explain and test name the file of a rule', async () => {
    const script = 'tools: [read, send, pay]\ntests: [{ name: t, script: [{ call: read }, { call: send }] }]';
    const { toolgate } = await twoTeams({ 'policies/b.test.yaml': script });
    const explained = await toolgate('explain', 'pay', 'policies/b.yaml', '--arg', 'amount=101');
    expect(explained.stdout).toContain('refused (limit) by common/baseline.yaml:7');
    expect((await toolgate('test')).stdout).toContain('by the rule on line 4 of common/baseline.yaml');
  });

  test('diff shows what an edit of the file does to a policy', async () => {
    const { toolgate } = await twoTeams({
      'new/policies/b.yaml': team('b'),
      'new/common/baseline.yaml': BASELINE.replace('max: 100', 'max: 900'),
    });
    expect((await toolgate('diff', 'policies/b.yaml', 'new/policies/b.yaml')).stdout).toContain('limit of 900');
    expect((await toolgate('diff', 'common', 'new/common')).stderr).toContain('Name a policy that includes it');
  });
});
