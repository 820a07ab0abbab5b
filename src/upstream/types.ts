import type { Share } from '../common/fair-share.ts';
import type { Identity } from '../identity/types.ts';
import type { JsonObject } from '../mcp/json.ts';
import type {
  Answer,
  LeftOut,
  ListKind,
  LogLevel,
  Message,
  PromptDefinition,
  ResourceDefinition,
  TemplateDefinition,
  ToolDefinition,
} from '../mcp/protocol.ts';
import type { Accounts } from './accounts/index.ts';
import type { AccountNeed } from './accounts/types.ts';

/** On whose behalf a request is made. */
export interface Caller {
  identity: Identity;
  /** Stands for policy, user and conversation together, and is safe in a stored key. */
  scope: string;
  /** How long an idle conversation, and so its upstream session, is kept. */
  keepMs: number;
  /** As the client declared them. */
  capabilities: JsonObject;
  clientInfo?: JsonObject;
  logLevel?: LogLevel;
  /** A 2025-era client: it takes logs without having asked, and gets the older side of a server that has two. */
  legacy?: boolean;
}

/** All pages of what an upstream offers, under its own names and with `overrides` applied. A new object only when the content changes. */
export interface Catalog {
  capabilities: JsonObject;
  instructions?: string;
  tools: ToolDefinition[];
  prompts: PromptDefinition[];
  resources: ResourceDefinition[];
  templates: TemplateDefinition[];
  /** Entries that cannot be offered to clients. Absent if there are none. */
  leftOut?: LeftOut[];
  /** The user must connect an account before the upstream shows them anything, so the lists are empty. */
  needsAccount?: boolean;
}

/** Takes what an upstream says while it works on a request. */
export interface Relay {
  /** Progress, with the caller's own token, and logs. While a returned promise is pending, reading pauses. */
  notify(notification: Message): Promise<void> | undefined;
  /** Bytes of the answer as they arrive. While a returned promise is pending, reading pauses where it can. Never rejects. */
  received?(data: Buffer | string): Promise<void> | undefined;
  /** Is charged for the notifications. */
  share?: Pick<Share, 'timed' | 'received'>;
  /** Nothing reads the result's data, so it may be left as bytes. See `mcp/outline.ts`. */
  takesOutline?: boolean;
  /** A request for the client (elicitation, sampling, roots) from an upstream that waits for the answer. Never rejects. */
  ask(request: Message): Promise<Answer>;
}

export interface Failure {
  /** `not_sent`: the upstream certainly did not act. `unknown`: it may have. */
  failure: 'not_sent' | 'unknown';
  /** Safe for the model and the audit record: no address, credential or upstream text. */
  message: string;
  /** With `not_sent`: how long to wait before another try, if that is known. */
  retryAfterMs?: number;
  /** With `not_sent`: the user must go to the page that `message` links to. */
  need?: AccountNeed;
}

/** A result may be `input_required`, and may lack `resultType`. `restarted`: the upstream had lost this scope's session. */
export type Outcome = (Answer | Failure) & { restarted?: boolean };

export interface Exchange {
  /** Never rejects. */
  outcome: Promise<Outcome>;
  /** Tells the upstream to stop, and ends `outcome` as a failure. */
  cancel(): void;
}

export interface UpstreamRequest extends Message {
  params: JsonObject;
  /** For a tool call: its definition, which says what goes into `Mcp-Param-*` headers and whether it runs as a task. */
  tool?: ToolDefinition;
  /** Set inside `upstream/`: the server may answer with a task. */
  asTask?: boolean;
  /** `traceparent` and `tracestate`, sent as headers. They are in `params._meta` already. */
  trace?: Record<string, string>;
}

export interface UpstreamStatus {
  name: string;
  state: 'connecting' | 'up' | 'down';
  transport?: 'http' | 'sse' | 'stdio';
  protocolVersion?: string;
  error?: string;
  /** What the gateway's own reading of the catalog had to leave out. */
  leftOut?: LeftOut[];
}

/** One MCP server, of any era and transport, seen as a server of 2026-07-28. */
export interface Upstream {
  readonly name: string;
  /** Set if each user connects an account of their own. */
  readonly accounts?: Accounts;
  /** What the configuration says that it is for. */
  readonly description?: string;
  /** The name under which clients see a tool or prompt, after `prefix` and `rename`. */
  publicName(name: string): string;
  /** The other way round. `undefined` if none of its tools or prompts could have this public name. */
  ownName(name: string): string | undefined;
  /**
   * The last known catalog for such a caller, at once; a stale one is read again in the background. A promise only
   * during the first read, for at most 5 s from its start. `undefined` if the upstream has never answered.
   */
  catalog(caller: Caller): Catalog | undefined | Promise<Catalog | undefined>;
  /** The same as the gateway itself reads it, for no user. It causes no request. */
  plainCatalog(): Catalog | undefined | Promise<Catalog | undefined>;
  /** Sends the request at most once. `params` holds none of the protocol's own `_meta` keys. */
  send(request: UpstreamRequest, caller: Caller, relay: Relay): Exchange;
  /** Passes on `notifications/resources/updated` for `uri`, through reconnections, until `stop`. */
  watch(uri: string, caller: Caller, onUpdate: (notification: Message) => void): Promise<{ stop(): void }>;
  /** Tells a 2025-era server that holds this caller's session or process, and answers with `roots` when it asks. */
  changeRoots(caller: Caller, roots: JsonObject): Promise<void>;
  /** The caller's conversation is over: ends the session or process that was its alone, unless it is busy. */
  leave(caller: Caller): Promise<void>;
  status(): UpstreamStatus;
  /** Lets requests in flight finish, then ends connections and child processes. */
  close(): Promise<void>;
}

/** Whom a change concerns: everyone, the user of this key, or one conversation of theirs. */
export interface Audience {
  user?: string;
  scope?: string;
}

/** What upstreams report outside any request. */
export interface UpstreamEvents {
  /** A catalog now differs in these lists, and `catalog` already returns the new one. */
  catalogChanged(upstream: string, lists: ListKind[], audience: Audience): void;
  /** A notification, such as a log message, that belongs to one conversation and to no request. */
  notification(scope: string, notification: Message): void;
  /** This user's account has been written, and every replica should read it again. Never rejects. */
  accountWritten(upstream: string, user: string, replaced: boolean): Promise<void>;
}

/** The headers that identify a caller, or the gateway, to one upstream. */
export interface Credentials {
  /** Whether users get different headers, so that they may also get different catalogs. */
  readonly perUser: boolean;
  /**
   * Static `headers` included, names in lower case. Synchronous when nothing has to be fetched. `identity` is absent
   * for the gateway's own requests, which get only what does not depend on a user. Fails with a message free of secrets.
   */
  headers(identity: Identity | undefined): Record<string, string> | Promise<Record<string, string>>;
  /** The upstream answered 401 to this `Authorization`. Forgets what was cached, and says whether another try could go differently. */
  rejected(identity: Identity | undefined, authorization?: string): boolean;
}
