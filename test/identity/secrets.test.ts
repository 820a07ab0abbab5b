import { writeFileSync } from 'node:fs';
import { expect, onTestFinished, test } from 'vitest';
import { stringify } from 'yaml';
import { ERAS, post, rawClient } from '../support/clients.ts';
import { prepare, spawnGateway } from '../support/gateway.ts';
import { startShop } from './shop.ts';
import { serveJson, tampered } from './support.ts';

const SECRET = `\${SECRET}`;
const POLICY = `
upstreams: [fixed, own, exchanged, denied]
state: { total: 0 }
allow: { tools: "*" }
rules:
  - { tools: checkout, require: 'int(args.card) > 0' }
  - { tools: reindex, require: 'user.claims[args.card] == user.claims.pin' }
  - { id: cards, tools: search, limit: { calls: 1, by: args.card } }
effects:
  - { after: add, set: { total: double(args.card) } }
`;

test('secrets planted in tokens, credentials and arguments show in no log, audit line, metric or error', async () => {
  let admitting = true;
  const shop = await startShop(() => admitting);
  const issuer = await serveJson(({ path, form, headers }) =>
    path === '/token' && admitting
      ? { body: { access_token: 'PLANTED-issued', expires_in: 3600 } }
      : { status: 400, body: { error: 'invalid_grant', error_description: JSON.stringify([form, headers]) } },
  );
  const client = (path: string) => ({
    tokenUrl: issuer.url + path,
    clientId: 'a',
    clientSecret: SECRET,
    clientAuth: 'post',
  });
  const files = await prepare({
    policy: POLICY,
    upstreams: {
      fixed: { url: `${shop.url}/?key=${SECRET}`, headers: { Authorization: `Bearer ${SECRET}` } },
      own: { url: shop.url, prefix: 'own_', credentials: { clientCredentials: client('/token') } },
      exchanged: { url: shop.url, prefix: 'exchanged_', credentials: { tokenExchange: client('/token') } },
      denied: { url: shop.url, prefix: 'denied_', credentials: { tokenExchange: client('/denied') } },
    },
    config: {
      log: { level: 'debug' },
      admin: { listen: '127.0.0.1:0', token: 'PLANTED-admin-0123456789abcdef0123456789' },
    },
  });
  const gateway = await spawnGateway(files.configFile, { env: { SECRET: 'PLANTED-credential' } });
  onTestFinished(() => gateway.stop('SIGKILL').then(files.remove));

  const claims = { pin: 'PLANTED-claim' };
  const token = await files.token('ann', { claims });
  const expired = await files.token('ann', { claims, lifetimeMs: -60_000 });
  const replies: string[] = [];
  const note = ({ text, headers }) => replies.push(text + JSON.stringify([...headers]));
  const args = { card: 'PLANTED-argument', 'PLANTED-key': 1 };

  for (admitting of [true, false]) {
    for (const era of ERAS) {
      const caller = await rawClient(era, gateway.url, { token });
      note(await caller.request('tools/list'));
      for (const name of [
        'search',
        'search',
        'add',
        'checkout',
        'reindex',
        'absent',
        'own_remember',
        'exchanged_remember',
        'denied_remember',
        'remember',
      ]) {
        note(await caller.request('tools/call', { name, arguments: args }));
      }
      note(await caller.request('tools/call', { name: 'search', arguments: 'PLANTED-text' }));
      note(await post(gateway.url, '{"card": PLANTED-broken}', caller.headers));
      for (const bad of [expired, tampered(token, { iss: 'PLANTED-issuer' }), 'PLANTED-opaque']) {
        note(await caller.request('tools/list', {}, { authorization: `Bearer ${bad}` }));
      }
    }
  }
  const broken = {
    url: SECRET,
    headers: { Key: `é${SECRET}` },
    timeout: SECRET,
    credentials: { headers: { A: SECRET } },
  };
  writeFileSync(files.configFile, stringify({ ...files.settings, upstreams: { ...files.settings.upstreams, broken } }));
  await expect.poll(() => gateway.logs.join()).toContain('was not applied');
  const metrics = await (await fetch(`${gateway.adminUrl}/metrics`)).text();
  await gateway.stop();

  // The secrets did travel, and the failures did happen.
  expect(JSON.stringify(shop.received)).toMatch(/^(?=.*PLANTED-credential)(?=.*PLANTED-issued)(?=.*PLANTED-argument)/);
  expect(files.audit().map(({ reason }) => reason)).toEqual(
    expect.arrayContaining(['limit', 'policy_error', 'unavailable']),
  );
  expect(gateway.logs.join()).toContain('invalid_grant');

  const secret = new RegExp(['PLANTED', ...[token, expired].flatMap((jwt) => jwt.split('.').slice(1))].join('|'));
  const written = [
    ...gateway.logs,
    ...files.audit().map((line) => JSON.stringify(line)),
    ...metrics.split('\n'),
    ...replies,
  ];
  expect(written.filter((text) => secret.test(text))).toEqual([]);
});
