import { readdirSync, readFileSync, realpathSync } from 'node:fs';
import { expect, onTestFinished, test } from 'vitest';
import { lint } from '../../src/authoring/lint/index.ts';
import { checkPolicies } from '../../src/config/checks.ts';
import { loadPolicies } from '../../src/config/policy-files.ts';
import { tempFolder } from '../config/folder.ts';
import { connectLegacy, reasonOf } from '../support/clients.ts';
import { startGateway } from '../support/gateway.ts';
import { commandLine, compile, inProject } from './support.ts';

const FILESYSTEM = inProject('node_modules/@modelcontextprotocol/server-filesystem/dist/index.js');

test('every example is clean, and its tests pass and cover it', async () => {
  const toolgate = commandLine(inProject('.'));
  const [validated, tested] = await Promise.all([
    toolgate('validate', '--strict', 'policies'),
    toolgate('test', '--strict', '--json', 'policies'),
  ]);
  expect([validated, tested]).toMatchObject([{ code: 0 }, { code: 0 }]);
  expect(JSON.parse(tested.stdout).suites).toHaveLength(readdirSync('policies').length / 2);
});

test('the examples can be served side by side', () => {
  const { policies } = loadPolicies(['policies']);
  const upstreams = Object.fromEntries(policies.flatMap((policy) => policy.upstreams.map((name) => [name, {}])));
  expect(checkPolicies(policies, { upstreams, approvals: {} })).toEqual([]);
});

test('the coding agent, in front of the real filesystem server', async () => {
  const root = realpathSync(tempFolder({ 'project/a.txt': 'one\ntwo', 'secret.txt': 'hush' }).root);
  const policy = readFileSync('policies/coding.yaml', 'utf8').replaceAll('/srv/project', `${root}/project`);
  // The server may reach more than the policy allows, so that every refusal is the gateway's.
  const gateway = await startGateway({
    policy,
    upstreams: { files: { command: [process.execPath, FILESYSTEM, root] } },
  });
  onTestFinished(gateway.close);
  const client = await connectLegacy(`${gateway.origin}/coding/mcp`, { token: await gateway.token() });
  onTestFinished(() => client.close());
  async function call(name: string, path: string, more = {}) {
    const result = await client.callTool({ name, arguments: { path: `${root}/project/${path}`, ...more } });
    return reasonOf(result) ?? (result.isError ? 'error' : 'ok');
  }
  const text = (path: string) => readFileSync(`${root}/project/${path}`, 'utf8');

  expect(await call('read_text_file', '../secret.txt')).toBe('condition');
  expect(await call('write_file', 'a.txt', { content: 'lost' })).toBe('condition');
  expect(await call('read_text_file', 'a.txt', { head: 1 })).toBe('ok');
  expect(await call('write_file', 'a.txt', { content: 'lost' })).toBe('condition');
  expect(await call('read_text_file', 'a.txt')).toBe('ok');
  expect(await call('edit_file', 'a.txt', { edits: [{ oldText: 'two', newText: 'three' }] })).toBe('ok');
  expect(await call('write_file', 'new.txt', { content: 'draft' })).toBe('ok');
  expect(await call('write_file', 'new.txt', { content: 'final' })).toBe('ok');
  expect([text('a.txt'), text('new.txt')]).toEqual(['one\nthree', 'final']);

  const tools = (await client.listTools()).tools.map((definition) => ({ upstream: 'files', definition }));
  expect(tools).toHaveLength(6);
  const forTheFact = { upstream: 'files', definition: { name: 'get_file_info' } };
  expect(lint(compile(policy), [...tools, forTheFact])).toEqual([]);
});
