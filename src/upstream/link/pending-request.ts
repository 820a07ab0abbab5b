import { isObject, type JsonObject } from '../../mcp/json.ts';
import { type Answer, ErrorCode, rpcError } from '../../mcp/protocol.ts';
import type { Sender } from '../context.ts';
import { Fault } from '../fault.ts';
import type { Delivery, Pause } from '../transports/types.ts';
import type { Relay } from '../types.ts';

export type UpstreamReply = Answer | Fault;

const OPTIONAL_FIELDS = new Set('_meta isError annotations title description mimeType size text blob'.split(' '));

export interface RequestOptions {
  sender: Sender;
  silenceMs: number;
  /** Absent for the gateway's own requests. */
  relay?: Relay;
  /** The call that began a task, if this one waits for its result. The task's progress names that one's token. */
  continues?: PendingRequest;
  /** For `subscriptions/listen`: called when it is acknowledged, after which it may be silent for good. */
  acknowledged?(): void;
}

/** What a call needs of its link. */
export interface RequestTable {
  /** `abandoned`: the upstream may still be at work on it. */
  remove(call: PendingRequest, abandoned: boolean): void;
}

/** One request in flight on a link. */
export class PendingRequest {
  readonly id: number;
  readonly options: RequestOptions;
  /** Never rejects. */
  readonly reply: Promise<UpstreamReply>;
  /** The caller's own token. */
  progressToken: unknown;
  /** The token that the upstream knows in its place. */
  readonly progressId: number;
  delivery: Delivery | undefined;
  /** Takes it off its link's calls in flight. */
  unlist: (() => void) | undefined;
  /** How many things it waits for from the client. Silence is not counted meanwhile. */
  waits = 0;
  /** Set while the upstream writes faster than the client reads, or than its user's share allows. */
  backlog: Pause;
  readonly #table: RequestTable;
  readonly #silence: NodeJS.Timeout;
  #resolve: ((reply: UpstreamReply) => void) | undefined;

  constructor(id: number, options: RequestOptions, table: RequestTable) {
    this.id = id;
    this.options = options;
    this.progressId = options.continues?.id ?? id;
    this.progressToken = options.continues?.progressToken;
    this.#table = table;
    this.#silence = setTimeout(onSilence, options.silenceMs, this);
    this.reply = new Promise((resolve) => {
      this.#resolve = resolve;
    });
  }

  get isOpen(): boolean {
    return this.#resolve !== undefined;
  }

  /** The upstream gave a sign of life. */
  heard(): void {
    if (this.#resolve) this.#silence.refresh();
  }

  async waitFor<T>(client: Promise<T>): Promise<T> {
    this.waits++;
    try {
      return await client;
    } finally {
      this.waits--;
      this.heard();
    }
  }

  /** Tells the caller of bytes that arrived for it. The time for which it pauses them is not silence. */
  received(data: Buffer | string): Pause {
    const pause = this.options.relay?.received?.(data);
    return pause && this.waitFor(pause);
  }

  acknowledge(): void {
    if (!this.options.acknowledged) return;
    this.waits++;
    clearTimeout(this.#silence);
    this.options.acknowledged();
  }

  answer(response: JsonObject): void {
    if (!this.#resolve) return;
    this.delivery?.release();
    this.#settle(readAnswer(response), false);
  }

  fail(fault: Fault): void {
    if (!this.#resolve) return;
    this.delivery?.abort();
    this.#settle(fault, false);
  }

  /** Stops waiting, and tells the upstream to stop. */
  cancel(message = 'The request was cancelled', silent = false): void {
    if (!this.#resolve) return;
    const sent = this.delivery?.abort() ?? false;
    this.#settle(new Fault(sent ? 'unknown' : 'not_sent', message, { silent }), sent);
  }

  #settle(reply: UpstreamReply, abandoned: boolean): void {
    clearTimeout(this.#silence);
    this.#resolve?.(reply);
    this.#resolve = undefined;
    this.#table.remove(this, abandoned);
  }
}

function onSilence(call: PendingRequest): void {
  const { silenceMs, relay } = call.options;
  const limit = relay ? ' (its timeout, or limits.upstreamSilence)' : '';
  if (call.waits === 0) call.cancel(`The upstream was silent for ${silenceMs / 1000} s${limit}`, true);
}

export function readAnswer({ result, error }: JsonObject): UpstreamReply {
  if (isObject(error)) {
    const code = Number.isInteger(error.code) ? Number(error.code) : ErrorCode.internal;
    return rpcError(code, typeof error.message === 'string' ? error.message : 'Upstream error', error.data);
  }
  if (!isObject(result)) return new Fault('unknown', "The upstream's answer has neither result nor error");
  dropAbsent(result);
  const blocks = result.content ?? result.contents;
  if (Array.isArray(blocks)) for (const block of blocks) if (isObject(block)) dropAbsent(block);
  return { result };
}

/** Many languages write `null` for a field that has no value, and the official clients reject the whole result for it. */
function dropAbsent(part: JsonObject): void {
  for (const field in part) if (part[field] === null && OPTIONAL_FIELDS.has(field)) delete part[field];
}
