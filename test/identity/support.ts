import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { createServer, type IncomingHttpHeaders } from 'node:http';
import type { AddressInfo } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { exportJWK, exportSPKI, generateKeyPair, SignJWT, UnsecuredJWT } from 'jose';
import { pino } from 'pino';
import { onTestFinished, vi } from 'vitest';

export const inSeconds = (seconds: number) => Math.floor(Date.now() / 1000) + seconds;

export function temporaryFolder() {
  const folder = mkdtempSync(join(tmpdir(), 'toolgate-identity-'));
  onTestFinished(() => rmSync(folder, { recursive: true, force: true }));
  return folder;
}

/** Stops the clocks for this test, and gives the function that moves them. Timers and sockets stay real. */
export function manualClock() {
  let skipped = 0;
  const [date, monotonic] = [Date.now(), performance.now()];
  const spies = [
    vi.spyOn(Date, 'now').mockImplementation(() => date + skipped),
    vi.spyOn(performance, 'now').mockImplementation(() => monotonic + skipped),
  ];
  onTestFinished(() => {
    for (const spy of spies) spy.mockRestore();
  });
  return (ms: number) => {
    skipped += ms;
  };
}

export function recordingLog() {
  const lines: string[] = [];
  return { lines, log: pino({ level: 'info' }, { write: (line) => void lines.push(line) }) };
}

export interface Received {
  path: string;
  body: string;
  headers: IncomingHttpHeaders;
  form: Record<string, string>;
}
type Reply = { status?: number; headers?: Record<string, string>; body?: unknown };

/** A server on loopback that lasts for this test. A `body` that is no string is sent as JSON. */
export async function serveJson(answer: (request: Received) => Reply | Promise<Reply>) {
  const received: Received[] = [];
  const server = createServer(async (request, response) => {
    const sent = await text(request).catch(() => '');
    const form = Object.fromEntries(new URLSearchParams(sent));
    const seen = { path: request.url ?? '', headers: request.headers, body: sent, form };
    received.push(seen);
    const { status = 200, headers, body = {} } = await answer(seen);
    response.writeHead(status, headers).end(typeof body === 'string' ? body : JSON.stringify(body));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const stop = () => void server.close().closeAllConnections();
  onTestFinished(stop);
  return { url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`, received, stop };
}

export type Key = Awaited<ReturnType<typeof makeKey>>;

export async function makeKey(kid: string | undefined, alg = 'ES256') {
  const { publicKey, privateKey } = await generateKeyPair(alg, { extractable: true });
  return {
    jwk: { ...(await exportJWK(publicKey)), kid },
    pem: await exportSPKI(publicKey),
    sign: (claims: object, header: object = {}) =>
      new SignJWT({ ...claims }).setProtectedHeader({ alg, kid, ...header }).sign(privateKey),
  };
}

/** Each way in which a token can be bad, made from good claims and the trusted key, with what its rejection says. */
export const BAD_TOKENS: [kind: string, make: (good: object, key: Key) => Promise<string> | string, says: string][] = [
  ['expired', (good, key) => key.sign({ ...good, exp: inSeconds(-1) }), 'expired'],
  ['long expired', (good, key) => key.sign({ ...good, exp: inSeconds(-3600) }), 'expired'],
  ['early', (good, key) => key.sign({ ...good, nbf: inSeconds(60) }), 'not valid yet'],
  ['endless', (good, key) => key.sign({ ...good, exp: undefined }), 'no expiry'],
  ['wrong-audience', (good, key) => key.sign({ ...good, aud: 'https://other.example/mcp' }), 'another audience'],
  ['audience-less', (good, key) => key.sign({ ...good, aud: undefined }), 'another audience'],
  ['wrong-issuer', (good, key) => key.sign({ ...good, iss: 'https://other.example' }), 'not trusted'],
  ['issuer-less', (good, key) => key.sign({ ...good, iss: undefined }), 'not trusted'],
  ['subject-less', (good, key) => key.sign({ ...good, sub: undefined }), 'no subject'],
  ['empty-subject', (good, key) => key.sign({ ...good, sub: '' }), 'no subject'],
  ['list-subject', (good, key) => key.sign({ ...good, sub: ['ann'] }), 'no subject'],
  ['unsigned', (good) => new UnsecuredJWT({ ...good }).encode(), 'asymmetric'],
  [
    'algorithm-confused',
    (good, { jwk, pem }) =>
      new SignJWT({ ...good }).setProtectedHeader({ alg: 'HS256', kid: jwk.kid }).sign(Buffer.from(pem)),
    'asymmetric',
  ],
  [
    'self-vouching',
    async (good, { jwk }) => {
      const own = await makeKey(jwk.kid);
      return own.sign(good, { jwk: own.jwk });
    },
    'signature',
  ],
  ['unknown-key', async (good) => (await makeKey('unknown')).sign(good), "not one of the issuer's"],
  ['ID', (good, key) => key.sign({ ...good, token_use: 'id' }), 'ID token'],
  ['opaque', () => 'an-opaque-token', 'well-formed'],
];

/** The token with other claims under the same signature. */
export function tampered(token: string, claims: object) {
  const [header, payload, signature] = token.split('.');
  const changed = { ...JSON.parse(Buffer.from(payload, 'base64url').toString()), ...claims };
  return [header, Buffer.from(JSON.stringify(changed)).toString('base64url'), signature].join('.');
}
