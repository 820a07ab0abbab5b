import type { IncomingHttpHeaders } from 'node:http';
import { structureBytes } from '../common/memory.ts';
import { profileOf } from '../gate/clients.ts';
import type { Client } from '../gate/request.ts';
import { isObject, type JsonObject, stringifyJson } from '../mcp/json.ts';
import { ErrorCode, type LogLevel } from '../mcp/protocol.ts';
import { Rejected } from './exchange.ts';

/** They are kept in sessions, on both sides of the gateway. */
const LONGEST_DETAILS = 64 * 1024;
/** The details in a body of up to this size need no look, whatever they hold. */
const SHORT_BODY = 1024;
const TOO_LARGE = `A client's details and capabilities may take at most ${LONGEST_DETAILS} characters, and hold only a few hundred objects`;

/** What a client says of itself: once in a session, or in each request. */
export interface Declared {
  clientInfo?: JsonObject;
  capabilities: JsonObject;
  logLevel?: LogLevel;
}

/** Throws `Rejected`. */
export function declaredIn(headers: IncomingHttpHeaders, clientInfo: unknown, capabilities: unknown): Declared {
  const text = Number(headers['content-length']) <= SHORT_BODY ? '' : stringifyJson([clientInfo, capabilities]);
  if (text.length > LONGEST_DETAILS || structureBytes(text) > LONGEST_DETAILS) {
    throw new Rejected(400, 'size', TOO_LARGE, ErrorCode.invalidParams);
  }
  dropNulls(clientInfo, 1);
  dropNulls(capabilities, 2);
  return {
    clientInfo: isObject(clientInfo) ? clientInfo : undefined,
    capabilities: isObject(capabilities) ? capabilities : {},
    logLevel: undefined,
  };
}

/** Some clients write `null` for what is absent, which strict upstreams refuse. Changes `value` in place. */
export function dropNulls(value: unknown, depth: number): void {
  if (!isObject(value)) return;
  for (const key in value) {
    if (value[key] === null) delete value[key];
    else if (depth > 1) dropNulls(value[key], depth - 1);
  }
}

export function clientOf(
  headers: IncomingHttpHeaders,
  { clientInfo: info, capabilities, logLevel }: Declared,
  { takesLogs, adaptTool }: Pick<Client, 'takesLogs' | 'adaptTool'>,
): Client {
  const name = typeof info?.name === 'string' ? info.name : undefined;
  const profile = profileOf(name, info?.version, headers['x-anthropic-client']);
  return { profile, name, info, capabilities, logLevel, takesLogs, adaptTool };
}
