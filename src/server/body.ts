import type { IncomingMessage } from 'node:http';
import type { Readable } from 'node:stream';
import { ExactNumber, isObject, type JsonObject, JsonTooDeep, parseJson } from '../mcp/json.ts';
import { type Answer, ErrorCode, type RequestId, type RpcError } from '../mcp/protocol.ts';
import { malformed, Rejected } from './exchange.ts';

const JSON_TYPE = /^\s*application\/json\s*(;|$)/i;
const INCOMPLETE = 'The body did not arrive whole';
const utf8 = new TextDecoder('utf-8', { fatal: true });

export interface ClientRequest {
  kind: 'request';
  id: RequestId;
  method: string;
  params: JsonObject;
  /** `params._meta`, or an empty object. */
  meta: JsonObject;
}

export type ClientMessage =
  | ClientRequest
  | (Omit<ClientRequest, 'kind' | 'id'> & { kind: 'notification'; id?: undefined })
  | { kind: 'response'; id: RequestId; answer: Answer };

/** Throws `Rejected`. A body that is too large is refused as soon as that shows. */
export function readBody(
  request: IncomingMessage,
  body: Readable,
  limit: number,
  tooLarge = (): Rejected => new Rejected(413, 'size', `The body is larger than ${limit} bytes (limits.requestBody)`),
): Promise<Buffer> {
  if (!JSON_TYPE.test(request.headers['content-type'] ?? '')) {
    throw new Rejected(415, 'malformed', 'Content-Type must be application/json');
  }
  if (Number(request.headers['content-length']) > limit) throw tooLarge();
  if (body.destroyed) throw malformed(INCOMPLETE);

  return new Promise((resolve, reject) => {
    const chunks: Buffer[] = [];
    let size = 0;
    body.on('data', (chunk: Buffer) => {
      size += chunk.length;
      if (size <= limit) chunks.push(chunk);
      else if (chunks.splice(0).length > 0 || size === chunk.length) reject(tooLarge());
    });
    body.on('end', () => resolve(Buffer.concat(chunks)));
    body.on('error', () => reject(malformed(INCOMPLETE)));
  });
}

/** Exactly one JSON-RPC message. Throws `Rejected`. */
export function parseMessage(body: Buffer, maxDepth: number): ClientMessage {
  const message = parse(body, maxDepth);
  if (Array.isArray(message)) throw malformed('Batches are not supported: send one message in each request');
  if (!isObject(message) || message.jsonrpc !== '2.0') throw malformed('The body is not a JSON-RPC 2.0 message');

  const { id, method, params = {}, result, error } = message;
  if (id !== undefined && !isRequestId(id)) throw malformed('id must be a string or a number');
  if (method === undefined && id !== undefined) {
    if (isObject(result)) return { kind: 'response', id, answer: { result } };
    if (isObject(error)) return { kind: 'response', id, answer: { error: error as unknown as RpcError } };
  }
  if (typeof method !== 'string') throw malformed('method must be a string');
  if (!isObject(params)) throw malformed('params must be an object');

  const meta = isObject(params._meta) ? params._meta : {};
  return id === undefined
    ? { kind: 'notification', method, params, meta }
    : { kind: 'request', id, method, params, meta };
}

function parse(body: Buffer, maxDepth: number): unknown {
  try {
    return parseJson(utf8.decode(body), maxDepth);
  } catch (error) {
    if (error instanceof JsonTooDeep) throw new Rejected(400, 'size', error.message);
    // The parser's own message quotes the body, which may hold a secret.
    throw malformed('The body is not valid JSON in UTF-8', ErrorCode.parse);
  }
}

const isRequestId = (id: unknown): id is RequestId =>
  typeof id === 'string' || typeof id === 'number' || id instanceof ExactNumber;
