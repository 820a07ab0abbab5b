import type { Allowance } from '../engine/index.ts';
import type { Identity } from '../identity/types.ts';
import type { JsonObject } from '../mcp/json.ts';
import type { Answer, LogLevel, Message, RequestId, RpcError, ToolDefinition } from '../mcp/protocol.ts';
import type { ParamHeader } from '../mcp/routing-headers.ts';
import type { Conversation } from '../policy/index.ts';
import type { ClientProfile } from './clients.ts';

export interface Client {
  profile: ClientProfile;
  name?: string;
  info?: JsonObject;
  capabilities: JsonObject;
  logLevel?: LogLevel;
  /** Whether it accepts log messages without having asked for a level. */
  takesLogs: boolean;
  /** Rewrites a listed tool for a client that cannot read every definition. */
  adaptTool?: (tool: ToolDefinition) => ToolDefinition;
}

/** What ties a client's requests together, where its protocol has such a thing. Only then can a list be `live`. */
export interface Session {
  id: string;
  /** Where it last called, if not in its own conversation. */
  conversation?: Conversation;
  moveTo(conversation: Conversation): Promise<void>;
}

/** The way back to the client while its request is open. */
export interface Channel {
  /** Whether `notify` and `ask` can reach the client at all. */
  readonly streams: boolean;
  /** Nobody waits for the answer any more. */
  readonly gone: boolean;
  /** The client has said so, which in some eras takes more than hanging up. */
  readonly cancelled: boolean;
  /** Set by the gate; called when the client cancels. */
  onCancel?: () => void;
  /** A returned promise is pending while the client reads too slowly. */
  notify(notification: Message): Promise<void> | undefined;
  /** Told of each piece of the upstream's answer. A returned promise is pending while there is no room for more. */
  received?(piece: Buffer | string): Promise<void> | undefined;
  /** Keeps the request's memory counted until `done`, for a call that outlives its response. `done` must not reject. */
  holdUntil?(done: Promise<unknown>): void;
  /** Absent for a client that can only be asked by an `input_required` result. Never rejects. */
  ask?(request: Message): Promise<Answer>;
}

/** A request of any era, in the shape of 2026-07-28. */
export interface GateRequest {
  /** The JSON-RPC id and the endpoint's public URL. Absent for the gateway's own requests. */
  id?: RequestId;
  url?: string;
  method: string;
  params: JsonObject;
  /** `params._meta`, or an empty object. */
  meta: JsonObject;
  headers: Record<string, string | string[] | undefined>;
  identity: Identity;
  client: Client;
  session?: Session;
  /** The value of `toolgate_conversation`, once it has been taken out of the arguments. */
  passed?: string;
  channel: Channel;
  /** The time and the memory that it may take. */
  allowance: Allowance;
  /** The wrapper that a call came in, such as `toolgate_call`. `params` are those of the inner call. */
  via?: string;
  /** Checks the headers that mirror a tool's arguments, in an era that has them. */
  checkParamHeaders?(paramHeaders: ParamHeader[]): { error: RpcError } | undefined;
}

export type Reply = Answer & {
  /** The caller is to sign in, or to come back with these scopes. */
  challenge?: { scopes: string[] };
  /** For an upstream's tool result: the tool's output schema. */
  outputSchema?: JsonObject;
  /** For an `input_required` result: says that no retry will come, so that what the call reserved is free at once. */
  giveUp?(): Promise<unknown>;
};
