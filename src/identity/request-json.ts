import { isLoopback } from '../config/addresses.ts';
import { isObject, type JsonObject } from '../mcp/json.ts';

const TIMEOUT_MS = 4000;
const MAX_BYTES = 2 ** 20;

/** Whether nobody on the network can read or change what travels to and from this URL. */
export function isSecureUrl(text: string): boolean {
  if (!URL.canParse(text)) return false;
  const { protocol, hostname } = new URL(text);
  return protocol === 'https:' || (protocol === 'http:' && isLoopback(hostname));
}

/** The JSON object in these bytes, or an empty one. It never throws, because a parser's error quotes its input. */
export function objectIn(bytes: Uint8Array): JsonObject {
  try {
    const value: unknown = JSON.parse(new TextDecoder().decode(bytes));
    return isObject(value) ? value : {};
  } catch {
    return {};
  }
}

/**
 * One request to an identity provider, bounded in time and size. A redirect is not followed: it could lead off TLS.
 * An error says only what kind of failure it was.
 */
export async function requestJson(
  url: string,
  post?: { headers: Record<string, string>; body: string },
): Promise<{ status: number; body: JsonObject }> {
  // Loaded here so that commands which only read the configuration start quickly.
  const { Client } = await import('undici');
  const { origin, pathname, search } = new URL(url);
  const client = new Client(origin, { maxResponseSize: MAX_BYTES, connectTimeout: TIMEOUT_MS });
  const signal = AbortSignal.timeout(TIMEOUT_MS);
  try {
    const response = await client.request({
      path: pathname + search,
      method: post ? 'POST' : 'GET',
      headers: { accept: 'application/json', 'user-agent': 'toolgate', ...post?.headers },
      body: post?.body,
      signal,
    });
    return { status: response.statusCode, body: objectIn(await response.body.bytes()) };
  } catch (error) {
    throw new Error(signal.aborted ? `no answer within ${TIMEOUT_MS / 1000} s` : describeFailure(error));
  } finally {
    await client.destroy();
  }
}

function describeFailure(error: unknown): string {
  const { code = 'the request failed' } = error as { code?: string };
  return code === 'UND_ERR_RES_EXCEEDED_MAX_SIZE' ? `an answer of more than ${MAX_BYTES / 2 ** 20} MiB` : code;
}
