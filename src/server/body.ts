import type { IncomingMessage } from 'node:http';
import type { Readable } from 'node:stream';
import { joinChunks } from '../common/chunks.ts';
import type { Share } from '../common/fair-share.ts';
import { structureBytes } from '../common/memory.ts';
import { Overloaded } from '../common/overloaded.ts';
import type { Limits } from '../config/limits.ts';
import { ExactNumber, isObject, type JsonObject, JsonTooDeep, parseJson } from '../mcp/json.ts';
import { type Answer, ErrorCode, type RequestId, type RpcError } from '../mcp/protocol.ts';
import { dropNulls } from './client.ts';
import { malformed, Rejected } from './exchange.ts';
import type { MemoryBudget, Reservation } from './memory-budget.ts';

const JSON_TYPE = /^\s*application\/json\s*(;|$)/i;
const INCOMPLETE = 'The body did not arrive whole';
const NOT_JSON = 'The body is not valid JSON in UTF-8';
/** A body is held three times: parsed, written again for the upstream, and in that socket's buffer. */
const COPIES = 3;
/** A body up to this size needs no reservation, and waits for no share, whatever it holds. */
const ALWAYS_SMALL_BYTES = 1024;
/** Parsing more values than take this would hold up every other request for long, however much memory there is. */
const STRUCTURE_BYTES = 64 * 2 ** 20;
/** How many bodies of a user may wait to be parsed, beside the requests that `limits.requests` counts. */
const WAITING_BODIES = 1000;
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

/** How a body is read: its limits, and the memory and time that it is charged to. */
export interface Intake {
  limits: Limits;
  budget: MemoryBudget;
  reservation: Reservation;
  share: Share;
}

/**
 * Reads exactly one JSON-RPC message, and reserves the memory that it takes once parsed. While there is no room, it
 * reads no further. Throws `Overloaded` or `Rejected`, for a body that is too large as soon as that shows.
 */
export async function readMessage(request: IncomingMessage, body: Readable, intake: Intake): Promise<ClientMessage> {
  const { limits, share } = intake;
  const { 'content-type': type = '', 'content-length': announced } = request.headers;
  if (!JSON_TYPE.test(type)) throw new Rejected(415, 'malformed', 'Content-Type must be application/json');
  if (Number(announced) > limits.requestBody) throw tooLarge(limits);
  if (body.destroyed) throw malformed(INCOMPLETE);

  // Most bodies have come whole by the time their batch begins.
  const hasArrived = body.readableLength > 0 && body.readableLength === Number(announced);
  const bytes: Buffer = hasArrived ? body.read() : await readBody(body, intake);
  if (bytes.length <= ALWAYS_SMALL_BYTES) return toMessage(parse(decode(bytes), limits.jsonDepth));

  if (isBacklogged(intake)) throw new Overloaded('limits.requests.perUser');
  if (hasArrived) await share.received(bytes.length * COPIES);
  const text = await share.pace(() => decode(bytes));
  await share.pace(() => reserveParsed(text, bytes.length * COPIES, intake));
  return share.pace(() => toMessage(parse(text, limits.jsonDepth)));
}

const isBacklogged = ({ share, limits }: Intake): boolean => share.backlog >= limits.requests.perUser + WAITING_BODIES;

const tooLarge = ({ requestBody }: Limits): Rejected =>
  new Rejected(413, 'size', `The body is larger than ${requestBody} bytes (limits.requestBody)`);

function readBody(body: Readable, intake: Intake): Promise<Buffer> {
  // Listeners live as long as the request does, so none of them may keep the body once it is read.
  let chunks: Buffer[] = [];
  let size = 0;
  let pending: { resolve(whole: Buffer | Promise<Buffer>): void; reject(error: unknown): void } | undefined;
  function fail(error: unknown): void {
    pending?.reject(error);
    [pending, chunks] = [undefined, []];
    body.resume();
  }

  body.on('data', (chunk: Buffer) => {
    if (!pending) return;
    size += chunk.length;
    if (size > intake.limits.requestBody) return fail(tooLarge(intake.limits));
    chunks.push(chunk);
    if (size <= ALWAYS_SMALL_BYTES) return;
    if (isBacklogged(intake)) return fail(new Overloaded('limits.requests.perUser'));
    const room = reserve(intake, size * COPIES) ?? intake.share.received(chunk.length * COPIES);
    if (!room) return;
    body.pause();
    room.then(() => body.resume(), fail);
  });
  body.on('end', () => {
    pending?.resolve(joinChunks(chunks, size));
    [pending, chunks] = [undefined, []];
  });
  body.on('error', () => fail(malformed(INCOMPLETE)));
  return new Promise((resolve, reject) => {
    pending = { resolve, reject };
  });
}

function reserveParsed(text: string, textBytes: number, intake: Intake): Promise<void> | undefined {
  const most = Math.min(intake.budget.limits.total / 2, Math.max(intake.limits.requestBody * 8, STRUCTURE_BYTES));
  const structure = structureBytes(text, most);
  if (structure <= most) return reserve(intake, textBytes + structure);
  const message = `The body has so many values that they would take over ${most} bytes (limits.memory.total, limits.requestBody)`;
  throw new Rejected(413, 'size', message);
}

const reserve = ({ budget, reservation, limits }: Intake, bytes: number): Promise<void> | undefined =>
  budget.growInTime(reservation, bytes, limits);

function toMessage(message: unknown): ClientMessage {
  if (Array.isArray(message)) throw malformed('Batches are not supported: send one message in each request');
  if (!isObject(message) || message.jsonrpc !== '2.0') throw malformed('The body is not a JSON-RPC 2.0 message');

  const { result, error } = message;
  // Some clients write null for what is absent.
  const method = message.method ?? undefined;
  const id =
    message.id === null && typeof method === 'string' && method.startsWith('notifications/') ? undefined : message.id;
  const params = message.params ?? {};
  if (id !== undefined && !isRequestId(id)) throw malformed('id must be a string or a number');
  if (method === undefined && id !== undefined) {
    if (isObject(result)) return { kind: 'response', id, answer: { result } };
    if (isObject(error)) return { kind: 'response', id, answer: { error: error as unknown as RpcError } };
  }
  if (typeof method !== 'string') throw malformed('method must be a string');
  if (!isObject(params)) throw malformed('params must be an object');
  dropNulls(params, 1);

  const meta = isObject(params._meta) ? params._meta : {};
  if (meta.progressToken === null) delete meta.progressToken;
  if (method === 'prompts/get') dropNulls(params.arguments, 1);
  return id === undefined
    ? { kind: 'notification', method, params, meta }
    : { kind: 'request', id, method, params, meta };
}

function decode(body: Buffer): string {
  try {
    return utf8.decode(body);
  } catch {
    throw malformed(NOT_JSON, ErrorCode.parse);
  }
}

function parse(text: string, maxDepth: number): unknown {
  try {
    return parseJson(text, maxDepth);
  } catch (error) {
    if (error instanceof JsonTooDeep) throw new Rejected(400, 'size', error.message);
    // The parser's own message quotes the body, which may hold a secret.
    throw malformed(NOT_JSON, ErrorCode.parse);
  }
}

const isRequestId = (id: unknown): id is RequestId =>
  typeof id === 'string' || typeof id === 'number' || id instanceof ExactNumber;
