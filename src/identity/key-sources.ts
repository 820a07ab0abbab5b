import { readFile } from 'node:fs/promises';
import { resolve } from 'node:path';
import { type Issuer, isUrl } from '../config/auth.ts';
import type { JsonObject } from '../mcp/json.ts';
import { isSecureUrl, objectIn, requestJson } from './request-json.ts';

/** Where an issuer's keys are read, and how often. */
export interface KeySource {
  read(): Promise<JsonObject>;
  /** Keys this old are read again. */
  refreshMs: number;
  /** The least time between two reads, whatever tokens arrive. */
  cooldownMs: number;
  /** Read at the start, so that a wrong path shows in the log before any caller meets it. */
  eager: boolean;
}

const REMOTE = { refreshMs: 60_000, cooldownMs: 5000, eager: false };
const LOCAL = { refreshMs: 1000, cooldownMs: 100, eager: true };

export function keySource({ issuer, jwks }: Issuer, folder: string): KeySource {
  if (jwks === undefined) return { ...REMOTE, read: discoveredKeys(issuer) };
  if (isUrl(jwks)) return { ...REMOTE, read: () => download(jwks) };
  return { ...LOCAL, read: async () => objectIn(await readFile(resolve(folder, jwks))) };
}

async function download(url: string): Promise<JsonObject> {
  const { status, body } = await requestJson(url);
  if (status !== 200) throw new Error(`the key set's URL answered ${status}`);
  return body;
}

function discoveredKeys(issuer: string): () => Promise<JsonObject> {
  let known: string | undefined;
  return async () => {
    const url = known ?? (await discoverKeysUrl(issuer));
    // After a failure the metadata is read again, in case the keys have moved.
    known = undefined;
    const keys = await download(url);
    known = url;
    return keys;
  };
}

async function discoverKeysUrl(issuer: string): Promise<string> {
  let fault = 'the issuer has no OAuth or OpenID metadata with a jwks_uri; set auth.jwks';
  for (const url of metadataUrls(issuer)) {
    const { status, body } = await requestJson(url);
    if (status >= 500) fault = `the issuer's metadata URL answered ${status}`;
    if (status !== 200 || typeof body.jwks_uri !== 'string') continue;
    if (body.issuer !== issuer) fault = `the metadata names the issuer "${body.issuer}"; auth.issuer must equal it`;
    else if (!isSecureUrl(body.jwks_uri)) fault = "the metadata's jwks_uri is not an https:// URL";
    else return body.jwks_uri;
  }
  throw new Error(fault);
}

/** OpenID Connect appends its well-known path to the issuer's; RFC 8414 puts it in front. */
function metadataUrls(issuer: string): Set<string> {
  const { origin, pathname } = new URL(issuer);
  const path = pathname.replace(/\/$/, '');
  return new Set([
    `${origin}${path}/.well-known/openid-configuration`,
    `${origin}/.well-known/oauth-authorization-server${path}`,
    `${origin}/.well-known/openid-configuration${path}`,
  ]);
}
