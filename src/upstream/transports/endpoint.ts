import type { Context } from '../context.ts';
import type { Credentials } from '../types.ts';
import { createHttpClient, type HttpClient } from './http-client.ts';

/** An upstream's address. */
export interface Endpoint {
  http: HttpClient;
  context: Context;
  /** Its GET streams: how many are open, and whether it offers any. */
  streams: { open: number; offered: boolean };
}

export const createEndpoint = (url: string, credentials: Credentials, context: Context): Endpoint => ({
  http: createHttpClient(url, credentials, context.limits.upstreamMessage),
  context,
  streams: { open: 0, offered: true },
});

/** What every request repeats of the handshake. */
export interface Session {
  id?: string;
  protocolVersion?: string;
}

export function sessionHeaders({ id, protocolVersion }: Session, accept: string): Record<string, string> {
  const headers: Record<string, string> = { accept };
  if (id) headers['mcp-session-id'] = id;
  if (protocolVersion) headers['mcp-protocol-version'] = protocolVersion;
  return headers;
}
