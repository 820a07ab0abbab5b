import type { OAuthClient } from '../../config/credentials.ts';
import { requestJson } from '../../identity/request-json.ts';
import type { JsonObject } from '../../mcp/json.ts';
import type { Issued, TokenSource } from './token-keeper.ts';

const ACCESS_TOKEN = 'urn:ietf:params:oauth:token-type:access_token';
/** For an answer that gives no `expires_in`. */
const ASSUMED_SECONDS = 300;
/** Only these are quoted: any other text from the endpoint might echo what it was sent. */
const STANDARD_ERROR =
  /^(invalid_(request|client|grant|scope|target|token)|unauthorized_client|unsupported_grant_type|access_denied)$/;

type Form = Record<string, string | undefined>;

/** The gateway's own token, for every caller. */
export const clientCredentials = (client: OAuthClient): TokenSource => ({
  perUser: false,
  keyOf: () => 'gateway',
  issue: () => requestToken(client, { grant_type: 'client_credentials' }),
});

/** RFC 8693. Kept by the caller's token, so that a user's weaker token never gets what a stronger one was given. */
export const tokenExchange = (client: OAuthClient): TokenSource => ({
  perUser: true,
  keyOf: (identity) => identity?.token,
  issue: (identity) =>
    requestToken(client, {
      grant_type: 'urn:ietf:params:oauth:grant-type:token-exchange',
      subject_token: identity?.token,
      subject_token_type: ACCESS_TOKEN,
      requested_token_type: ACCESS_TOKEN,
    }),
});

async function requestToken(client: OAuthClient, grant: Form): Promise<Issued> {
  try {
    const { status, body } = await requestJson(client.tokenUrl, tokenRequest(client, grant));
    if (status === 200) return issuedIn(body);
    const code = typeof body.error === 'string' && STANDARD_ERROR.test(body.error) ? ` ${body.error}` : '';
    throw new Error(`HTTP ${status}${code}`);
  } catch (error) {
    throw new Error(`The token endpoint gave no token for the upstream (${(error as Error).message})`);
  }
}

function tokenRequest(client: OAuthClient, grant: Form): { headers: Record<string, string>; body: string } {
  const { clientId, clientSecret, clientAuth, scopes, audience, resource } = client;
  const form: Form = { ...grant, scope: scopes?.join(' '), audience, resource };
  const headers: Record<string, string> = { 'content-type': 'application/x-www-form-urlencoded' };
  if (clientAuth === 'post') Object.assign(form, { client_id: clientId, client_secret: clientSecret });
  else headers.authorization = `Basic ${btoa(`${encodeURIComponent(clientId)}:${encodeURIComponent(clientSecret)}`)}`;
  const fields = Object.entries(form).filter((field): field is [string, string] => field[1] !== undefined);
  return { headers, body: new URLSearchParams(fields).toString() };
}

function issuedIn({ access_token: token, token_type: type = 'Bearer', expires_in: expiresIn }: JsonObject): Issued {
  const usable = typeof token === 'string' && /^[!-~]+$/.test(token) && String(type).toLowerCase() === 'bearer';
  if (!usable) throw new Error('its answer holds no bearer token');
  const seconds = Number(expiresIn ?? Number.NaN);
  return { token, lifetimeMs: (Number.isFinite(seconds) ? seconds : ASSUMED_SECONDS) * 1000 };
}
