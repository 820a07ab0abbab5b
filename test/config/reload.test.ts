import { appendFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { createLock, formatLock } from '../../src/config/lock.ts';
import { rawClient, reasonOf } from '../support/clients.ts';
import { prepare, spawnGateway } from '../support/gateway.ts';
import { tempFolder } from './folder.ts';
import { run } from './running.ts';
import { policy } from './samples.ts';
import { startUpstream, tool } from './upstream.ts';

test('a bad edit keeps the last good policy and shows in the metrics; its repair applies', async () => {
  const { gateway, client, metric } = await run(policy());
  const revision = async () => /toolgate_policy_info\{.*/.exec(await gateway.metrics())[0];
  const first = await revision();

  writeFileSync(gateway.policyFile, policy('rulez: []', 'pay'));
  await expect.poll(() => metric('toolgate_last_reload_ok')).toBe(0);
  expect([await client.tools(), await revision()]).toEqual([['search'], first]);

  writeFileSync(gateway.policyFile, policy('', 'pay'));
  await expect.poll(client.tools).toEqual(['pay']);
  expect(await revision()).not.toBe(first);
  expect(await metric('toolgate_last_reload_ok')).toBe(1);
  expect(await metric('toolgate_reloads_total', { result: 'error' })).toBe(1);
});

test('a policy that is truncated and then written is never in force in part', async () => {
  const grant = 'upstreams: [shop]\nallow: { tools: "*" }\n';
  const rules = (tools: string) => `rules: [{ tools: [${tools}], roles: admin }]\n`;
  const { gateway, client } = await run(grant + rules('secret'));
  const lists = new Set<string>();
  const list = async () => [...lists.add(String((await client.tools()).sort()))];

  writeFileSync(gateway.policyFile, '');
  await list();
  appendFileSync(gateway.policyFile, grant);
  // Long enough for the watcher to look. The last piece comes from a timer, which a slow request cannot delay.
  setTimeout(appendFileSync, 300, gateway.policyFile, rules('secret, pay'));
  await expect.poll(list).toEqual(['pay,search', 'search']);
});

test("both swaps of a ConfigMap's ..data link are picked up", async () => {
  const volume = tempFolder();
  volume.project('policies', { 'shop.yaml': policy() });
  const { client } = await run('', { policies: [volume.path('policies')] });
  for (const name of ['pay', 'secret']) {
    volume.project('policies', { 'shop.yaml': policy('', name) });
    await expect.poll(client.tools).toEqual([name]);
  }
});

test('a moved upstream and a rotated secret file apply', async () => {
  const { client, configure } = await run(policy());
  const moved = await startUpstream(tool('search'));
  const secrets = tempFolder({ key: 'first\n' });
  const keySent = () => client.call('search').then(() => moved.calls.at(-1)?.headers['x-key']);

  configure({ upstreams: { shop: { url: moved.url, headers: { 'x-key': `\${file:${secrets.path('key')}}` } } } });
  await expect.poll(keySent).toBe('first');
  secrets.write({ key: 'second\n' });
  await expect.poll(keySent).toBe('second');
});

test('allowed origins and auth apply', async () => {
  const { gateway, client, configure } = await run(policy());
  const status = async () => (await client.request('tools/list', {}, { origin: 'https://app.example.com' })).status;
  expect(await status()).toBe(403);
  configure({ allowedOrigins: ['https://app.example.com'] });
  await gateway.reload();
  expect(await status()).toBe(200);
  configure({ allowedOrigins: ['https://app.example.com'], auth: { ...gateway.settings.auth, audience: 'other' } });
  await gateway.reload();
  expect(await status()).toBe(401);
});

test('with a lock file, a changed or new tool is withheld until it is locked again', async () => {
  const { gateway, client, shop } = await run(policy('', '"*"'));
  const pin = (...tools) =>
    writeFileSync(join(gateway.folder, 'toolgate.lock.yaml'), formatLock(createLock([['shop', tools]])));

  pin(tool('search'), tool('pay', 'As it was reviewed.'));
  await expect.poll(client.tools).toEqual(['search']);
  for (const name of ['pay', 'secret']) expect(reasonOf(await client.call(name))).toBe('changed_definition');
  expect(shop.calls).toEqual([]);

  pin(...shop.tools);
  await gateway.reload();
  await client.call('pay');
  expect(shop.calls).toMatchObject([{ name: 'pay' }]);
});

test('SIGHUP reloads, and a key that needs a restart is named in the log', async () => {
  const shop = await startUpstream(tool('search'));
  const files = await prepare({ policy: policy(), upstreams: { shop: shop.url }, config: { log: { level: 'info' } } });
  onTestFinished(files.remove);
  const gateway = await spawnGateway(files.configFile);
  onTestFinished(async () => void (await gateway.stop()));

  gateway.child.kill('SIGHUP');
  await expect.poll(() => gateway.logs.join()).toContain('"msg":"reloaded"');

  appendFileSync(files.configFile, 'limits: { requestBody: 1 }\n');
  await expect.poll(() => gateway.logs.join()).toMatch(/limits.* needs a restart/);
  const client = await rawClient('2025', gateway.url, { token: await files.token() });
  expect(await client.tools()).toEqual(['search']);
});
