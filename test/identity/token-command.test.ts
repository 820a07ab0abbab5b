import { execFile } from 'node:child_process';
import { mkdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { decodeJwt, decodeProtectedHeader } from 'jose';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { authSchema } from '../../src/config/auth.ts';
import { createAuthenticator } from '../../src/identity/authenticator.ts';
import { openDevKey } from '../../src/identity/dev-token.ts';
import { recordingLog, temporaryFolder } from './support.ts';

const MAIN = fileURLToPath(new URL('../../dist/cli/main.js', import.meta.url));

const token = (cwd: string, ...args: string[]) =>
  new Promise<{ code: unknown; stdout: string; stderr: string }>((resolve) =>
    execFile(process.execPath, [MAIN, 'token', ...args], { cwd }, (error, stdout, stderr) =>
      resolve({ code: error?.code ?? 0, stdout: stdout.trim(), stderr }),
    ),
  );

test('prints a token, and the lines that make a gateway accept it', async () => {
  const folder = temporaryFolder();
  const args = '-s ann --roles a,b --roles c --scopes read --lifetime 10m --claim tenant=acme --claim level=3';
  const { stdout, stderr } = await token(folder, ...args.split(' '));
  const auth = authSchema.parse(parse(stderr.split('\n\n')[1]).auth);
  const { authenticate } = createAuthenticator(auth, { folder, log: recordingLog().log });

  const { user } = await authenticate(`Bearer ${stdout}`, 'http://127.0.0.1:8080/mcp');
  expect(user).toMatchObject({
    id: 'ann',
    roles: ['a', 'b', 'c'],
    scopes: ['read'],
    claims: { tenant: 'acme', level: 3 },
  });
  expect(user.claims.exp - user.claims.iat).toBeCloseTo(600, -1);
  expect(statSync(join(folder, '.toolgate/dev-key.json')).mode & 0o777).toBe(0o600);
  expect(readFileSync(join(folder, '.toolgate/dev-jwks.json'), 'utf8')).not.toContain('"d"');
});

test('with a configuration that trusts the key, uses its key and endpoints and says nothing more', async () => {
  const folder = temporaryFolder();
  mkdirSync(join(folder, 'policies'));
  for (const name of ['a', 'b']) {
    writeFileSync(
      join(folder, `policies/${name}.yaml`),
      `{ path: /${name}, upstreams: [shop], allow: { tools: "*" } }`,
    );
  }
  writeFileSync(
    join(folder, 'gate.yaml'),
    `publicUrl: https://gifts.example.com
auth: { issuer: "https://dev.toolgate.invalid", jwks: keys/dev-jwks.json }
upstreams: { shop: { url: "http://127.0.0.1:3000/mcp" } }`,
  );
  const { stdout, stderr } = await token(temporaryFolder(), '--config', join(folder, 'gate.yaml'));
  expect(stderr).toBe('');
  expect(decodeJwt(stdout).aud).toEqual(['https://gifts.example.com/a', 'https://gifts.example.com/b']);
  expect(readFileSync(join(folder, 'keys/dev-jwks.json'), 'utf8')).toContain(decodeProtectedHeader(stdout).kid);
});

test.each([
  ['--lifetime', 'soon', 'such as 15m'],
  ['--claim', 'tenant', 'NAME=VALUE'],
  ['--config', 'absent.yaml', 'absent.yaml'],
])('refuses %s %s', async (option, value, says) => {
  expect(await token(temporaryFolder(), option, value)).toEqual({
    code: 2,
    stdout: '',
    stderr: expect.stringContaining(says),
  });
});

test('commands that start together agree on one key', async () => {
  const folder = temporaryFolder();
  const keys = await Promise.all(Array.from({ length: 8 }, () => openDevKey(folder)));
  const tokens = await Promise.all(keys.map((key) => key.mint({ subject: 'ann', audience: 'a' })));
  expect(new Set(tokens.map((minted) => decodeProtectedHeader(minted).kid)).size).toBe(1);
});
