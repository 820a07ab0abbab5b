import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { serve } from '@hono/node-server';
import { Hono } from 'hono';
import { bodyLimit } from 'hono/body-limit';
import { secureHeaders } from 'hono/secure-headers';
import { beforeAll, describe, expect, test } from 'vitest';
import { openDevKey } from '../../src/identity/dev-token.ts';
import { createGateway } from '../../src/index.ts';
import { reservePort } from '../support/redis.ts';
import { LEDGER_POLICY, startLedger } from './support/ledger.ts';
import { atEnd, statusOf, tempFolder } from './support/processes.ts';
import { connect } from './support/replica.ts';

const readsBody = (context, next) => context.req.text().then(next);

describe.for([
  ['at its root', '', secureHeaders()],
  ['under a prefix', '/tools', secureHeaders()],
  ['behind a body limit', '', bodyLimit({ maxSize: 2 ** 20 })],
  ['behind middleware that reads the body', '', readsBody],
] as const)("createGateway in a team's own Hono app, %s", ([, prefix, middleware]) => {
  const seen: string[] = [];
  let ledger: Awaited<ReturnType<typeof startLedger>>;
  let origin: string;
  let endpoint: string;
  let token: string;

  beforeAll(async () => {
    const folder = tempFolder();
    const port = await reservePort();
    const key = await openDevKey(folder);
    ledger = await startLedger();
    origin = `http://127.0.0.1:${port}`;
    endpoint = `${origin}${prefix}/mcp`;
    token = await key.mint({ subject: 'ann', audience: endpoint });
    writeFileSync(join(folder, 'ledger.yaml'), LEDGER_POLICY);

    const gateway = await createGateway({
      publicUrl: origin + prefix,
      auth: key.auth,
      store: join(folder, 'store'),
      upstreams: { ledger: { url: ledger.url } },
      policies: [folder],
      audit: { file: join(folder, 'audit.jsonl') },
      log: { level: 'warn' },
    });
    const app = new Hono()
      .use((context, next) => {
        seen.push(context.req.path);
        return next();
      })
      .use(middleware)
      .route(prefix || '/', gateway.app)
      .route('/ops', gateway.admin)
      .get('/hello', (context) => context.text('hello'));
    const server = serve({ fetch: app.fetch, port, hostname: '127.0.0.1' });
    await once(server, 'listening');
    atEnd(async () => {
      await gateway.close();
      server.close();
    });
  });

  test("gates calls, behind the app's middleware", async () => {
    const client = await connect(endpoint, { token });
    const book = (number: number) => client.callTool({ name: 'book', arguments: { account: 'ann', number } });
    expect(await book(0)).toMatchObject({ content: [{ text: 'done' }] });
    expect(await book(0)).toMatchObject({ isError: true });
    expect(ledger.entries).toEqual(['ann 0']);
    expect(seen).toContain(`${prefix}/mcp`);
  });

  test('sends a caller with no token to metadata that it serves', async () => {
    const challenge = (await fetch(endpoint, { method: 'POST' })).headers.get('www-authenticate');
    const [, metadata] = /resource_metadata="([^"]+)"/.exec(challenge ?? '') ?? [];
    expect(await (await fetch(metadata)).json()).toMatchObject({ resource: endpoint });
  });

  test("leaves the app's own routes alone, and serves its probes where they are mounted", async () => {
    expect(await (await fetch(`${origin}/hello`)).text()).toBe('hello');
    expect(await statusOf(`${origin}/ops/readyz`)).toBe(200);
    expect(await statusOf(`${origin}/readyz`)).toBe(404);
  });
});
