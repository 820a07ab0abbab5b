import { writeFileSync } from 'node:fs';
import { describe, expect, it, onTestFinished } from 'vitest';
import { stringify } from 'yaml';
import { reasonOf } from '../support/clients.ts';
import { APPROVE, AUDIENCE, linkOf, listen, policyWith, USERS, useWorld } from './support.ts';

const world = useWorld();
const ARGS = { amount: 500 };

async function asking(approvals?: object, config?: object, within = world) {
  const gateway = await within.gateway(policyWith(APPROVE), approvals, config);
  const ann = await within.client(gateway, 'ann');
  const retry = () => ann.call('refund', ARGS);
  return { gateway, retry, link: linkOf(await retry()) };
}

describe('signing in', () => {
  it("gives the link's holder nothing but a way to the provider, even with the caller's token", async () => {
    const { gateway, link } = await asking();
    const headers = { authorization: `Bearer ${await world.token('mia')}` };
    const response = await fetch(link, { headers, redirect: 'manual' });
    const { origin, searchParams } = new URL(response.headers.get('location'));
    expect([response.status, origin, await response.text()]).toEqual([302, world.oidc.issuer, '']);
    expect(Object.fromEntries(searchParams)).toMatchObject({
      response_type: 'code',
      code_challenge_method: 'S256',
      redirect_uri: `${gateway.origin}/approvals/callback`,
      state: expect.any(String),
      nonce: expect.any(String),
    });
    expect((await fetch(link, { method: 'POST', headers, body: 'answer=yes' })).status).toBe(403);
  });

  it('finishes only in the browser that began it, and only once', async () => {
    const { link } = await asking();
    const [mia, other] = [world.browser('mia'), world.browser('bob')];
    const callback = await world.oidc.signIn((await mia.send(link)).headers.get('location'), 'mia');
    await other.send(link);
    expect((await other.send(callback.href)).status).toBe(400);

    const before = [...mia.cookies];
    expect((await mia.send(callback.href)).headers.get('location')).toBe(link);
    for (const [name, cookie] of before) mia.cookies.set(name, cookie);
    expect((await mia.send(callback.href)).status).toBe(400);
  });

  it('works in two tabs at once', async () => {
    const { gateway, link } = await asking();
    const mia = world.browser('mia');
    const tabs = [await mia.send(link), await mia.send(`${gateway.origin}/approvals?next=https://example.com`)];
    const ends = [];
    for (const tab of tabs) {
      const callback = await world.oidc.signIn(tab.headers.get('location'), 'mia');
      ends.push((await mia.send(callback.href)).headers.get('location'));
    }
    expect(ends).toEqual([link, `${gateway.origin}/approvals`]);
  });

  it('takes no altered cookie, nor one that was signed out', async () => {
    const { link } = await asking();
    const mia = world.browser('mia');
    const form = await mia.fill(link);
    const cookie = mia.cookies.get('toolgate-session');
    const statusWith = async (one: string) =>
      (await fetch(link, { headers: { cookie: one }, redirect: 'manual' })).status;

    expect([await statusWith(cookie), await statusWith(cookie.replace('=', '=x'))]).toEqual([200, 302]);
    expect((await mia.open(`${link}/sign-out`, form)).title).toBe('Signed out');
    expect(await statusWith(cookie)).toBe(302);
  });

  it('sets host-only, secure cookies under HTTPS', async () => {
    const publicUrl = 'https://desk.test';
    const { gateway, link } = await asking({}, { publicUrl, allowedHosts: ['127.0.0.1'] });
    const mia = world.browser('mia', (url) => url.replace(publicUrl, gateway.origin));
    const { headers } = await mia.send(link);
    expect(headers.get('set-cookie')).toMatch(/^__Host-toolgate-.*; Path=\/; HttpOnly; Secure; SameSite=Lax$/);

    const state = new URL(headers.get('location')).searchParams.get('state');
    const cancelled = await mia.send(`${publicUrl}/approvals/callback?error=access_denied&state=${state}`);
    expect(cancelled.title).toBe('Sign-in did not finish');
    expect(cancelled.headers.get('set-cookie')).toMatch(/^__Host-toolgate-.*; Max-Age=0; Path=\/; HttpOnly; Secure/);
  });

  it('says when the provider is down, and tries it again', async () => {
    let asked = 0;
    const down = await listen((_request, response) => void response.writeHead(503).end(`${++asked}`));
    onTestFinished(down.stop);
    const gateway = await world.gateway(policyWith(APPROVE), {}, { auth: { issuer: down.url } });
    const statusOfList = async () => (await world.browser('mia').send(`${gateway.origin}/approvals`)).status;
    expect([await statusOfList(), await statusOfList(), asked]).toEqual([502, 502, 2]);
  });

  it('follows a reload of the client secret', async () => {
    const { gateway, link } = await asking({ clientSecret: 'wrong' });
    expect((await world.browser('mia').open(link)).title).toBe('Sign-in did not finish');
    writeFileSync(gateway.configFile, stringify({ ...gateway.settings, ...world.setup('').config }));
    await gateway.reload();
    expect((await world.browser('mia').open(link)).title).toBe('Approve this call?');
  });

  describe('at a provider that puts roles only in access tokens', () => {
    const terse = useWorld({ claimsInIdToken: false });

    it('finds them there', async () => {
      const { link } = await asking({ parameters: { resource: AUDIENCE } }, {}, terse);
      expect((await terse.browser('mia').answer(link)).title).toBe('Approved');
    });

    it('grants nothing on an opaque token', async () => {
      const { link } = await asking({}, {}, terse);
      expect((await terse.browser('mia').open(link)).status).toBe(404);
    });
  });
});

describe('a provider that tells roles only at its userinfo endpoint', () => {
  const mia = {
    region: 'north',
    get roles() {
      return shy.oidc?.requests.at(-1) === 'GET /me' ? ['manager'] : [];
    },
  };
  const shy = useWorld({ users: { ...USERS, mia } });

  it('is asked there', async () => {
    const { link } = await asking({}, {}, shy);
    expect((await shy.browser('mia').answer(link)).title).toBe('Approved');
  });
});

describe('the pages', () => {
  it("record no answer without this session's CSRF token, and none from a GET", async () => {
    const { retry, link } = await asking();
    const mia = world.browser('mia');
    const form = await mia.fill(link);
    expect((await mia.open(`${link}?${form}`)).title).toBe('Approve this call?');
    expect((await mia.open(link, await world.browser('mia').fill(link))).status).toBe(403);
    form.delete('csrf');
    expect((await mia.open(link, form)).status).toBe(403);
    expect((await mia.open(link, new URLSearchParams({ answer: 'y'.repeat(70_000) }))).status).toBe(413);
    expect(reasonOf(await retry())).toBe('approval');
  });

  it.each(['', '/gate'])('serve a public URL with a path, behind a proxy that passes on "%s"', async (kept) => {
    const publicUrl = 'http://127.0.0.1/gate';
    const { gateway, link } = await asking({}, { publicUrl });
    const mia = world.browser('mia', (url) => url.replace(publicUrl, gateway.origin + kept));
    expect((await mia.answer(link)).title).toBe('Approved');
  });

  it('are never cached or framed, and load nothing', async () => {
    const { link } = await asking();
    const mia = world.browser('mia');
    const pages = [
      await mia.send(link),
      await mia.open(link),
      await mia.open(`${link}/nowhere`),
      await mia.open(link, new URLSearchParams()),
    ];
    expect(pages.map(({ status }) => status)).toEqual([302, 200, 404, 403]);
    for (const { headers } of pages) {
      expect(headers.get('cache-control')).toBe('no-store');
      expect(headers.get('content-security-policy')).toMatch(/default-src 'none'.*frame-ancestors 'none'/);
    }
  });
});
