import { type Refused, refusal, termsOf } from '../../engine/index.ts';
import type { JsonObject } from '../../mcp/json.ts';
import { type Answer, ErrorCode, type Message, rpcError } from '../../mcp/protocol.ts';
import type { Topic } from '../bus.ts';
import { STORE_UNREACHABLE } from '../refusals.ts';
import { UNANSWERED } from '../relayed.ts';
import type { Channel, Reply } from '../request.ts';
import type { Call } from './call.ts';
import type { Admitted } from './forward.ts';
import { issueRound, respondRefusal } from './respond.ts';

/*
 * A 2025-era upstream asks its questions while it works. A 2026-era client can be asked only by an `input_required`
 * result. So the round ends with the questions, and the call stays open in this replica until a retry, which any replica
 * may get, brings the answers.
 */

const HEARTBEAT_MS = 2500;
/** An upstream whose question went unanswered has this long to say that the call failed, before it is cancelled. */
const LAST_WORD_MS = 2000;
const HOLDER_LOST = refusal(
  'unavailable',
  'The gateway lost the call while it waited for an answer. It may have worked: check before you repeat it.',
);

/** A retry that now waits for the call's reply. It brings no `answers` if the rules no longer allow the call. */
interface Retry {
  round: string;
  answers?: JsonObject;
  progressToken?: unknown;
}

/** To the replica that holds the call. `null` gives the call up. */
const toHolder = (call: string): Topic<Retry | null> => `parked:${call}`;
/** From that replica. An empty event says that it is still alive. */
const toRetry = (round: string): Topic<{ notification?: Message; reply?: Reply; stopped?: true }> => `round:${round}`;

/** The client's request that is open now: the first, or a retry. */
interface OpenRound {
  notify(notification: Message): Promise<void> | undefined;
  reply(reply: Reply): void;
  fail?(error: unknown): void;
}

/** The channel of a call that may outlive its first round. */
export class SuspendedCall implements Channel {
  readonly streams = true;
  readonly gone = false;
  cancelled = false;
  onCancel?: () => void;
  /** The call's reply, or else its first questions. */
  readonly firstReply: Promise<Reply>;

  readonly #admitted: Admitted;
  #round: OpenRound | undefined;
  #questions?: Map<string, { request: Message; answer(answer: Answer): void }>;
  #asked = 0;
  #isAnswered = false;
  #isAbandoned = false;
  #final?: Reply;

  constructor(admitted: Admitted) {
    const first = admitted.call.context.request.channel;
    this.#admitted = admitted;
    this.cancelled = first.cancelled;
    first.onCancel = this.#cancel.bind(this);
    this.firstReply = new Promise((reply, fail) => {
      this.#round = { notify: (notification) => first.notify(notification), reply, fail };
    });
  }

  /** Hands the call's reply to the round that is open when it comes, or else keeps it for the retry. */
  follow(reply: Promise<Reply>): void {
    const followed = reply.then(
      (final) => this.#finish(final),
      (error: unknown) => {
        this.#round?.fail?.(error);
        this.#finish(rpcError(ErrorCode.internal, 'Internal error'));
      },
    );
    this.#admitted.call.context.request.channel.holdUntil?.(followed);
  }

  /** The upstream has ended the call. From now on a retry gets its reply, whatever the call's effects have changed. */
  answered(): void {
    this.#isAnswered = true;
    this.#dropQuestions();
  }

  notify(notification: Message): Promise<void> | undefined {
    return this.#round?.notify(notification);
  }

  received(piece: Buffer | string): Promise<void> | undefined {
    return this.#admitted.call.context.request.channel.received?.(piece);
  }

  async ask(request: Message): Promise<Answer> {
    if (this.cancelled || this.#isAbandoned) return UNANSWERED;
    const { services, key } = this.#admitted.call.context;
    const full = services.suspended.take(key.owner);
    if (full) return rpcError(ErrorCode.internal, `Too many questions wait for an answer (${full})`);
    return new Promise<Answer>((answer) => {
      this.#questions ??= new Map();
      this.#questions.set(`request-${++this.#asked}`, { request, answer });
      void this.#suspend();
    }).finally(() => services.suspended.release(key.owner));
  }

  #finish(final: Reply): void {
    this.#final = final;
    this.#round?.reply(final);
    this.#round = undefined;
  }

  #cancel(): void {
    this.cancelled = true;
    this.#dropQuestions();
    this.onCancel?.();
  }

  #abandon(): void {
    this.#isAbandoned = true;
    this.#dropQuestions();
    setTimeout(() => this.#cancel(), LAST_WORD_MS).unref();
  }

  #dropQuestions(): void {
    for (const { answer } of this.#questions?.values() ?? []) answer(UNANSWERED);
    this.#questions?.clear();
  }

  /** Ends the open round, if there is one, with the questions that wait. */
  async #suspend(): Promise<void> {
    const round = this.#round;
    if (!round || !this.#questions?.size) return;
    this.#round = undefined;

    const { call, ticket } = this.#admitted;
    const { bus, limits } = call.context.services;
    const resume = (retry: Retry | null): void => {
      clearTimeout(timer);
      stopListening();
      if (retry) this.#resume(retry);
      else this.#abandon();
    };
    const timer = setTimeout(resume, limits.answerWithin, null).unref();
    const stopListening = bus.on(toHolder(call.id), resume);

    const inputRequests = Object.fromEntries([...this.#questions].map(([key, { request }]) => [key, request]));
    try {
      const requestState = await issueRound(call, { terms: termsOf(ticket), suspended: call.id });
      round.reply({ result: { resultType: 'input_required', inputRequests, requestState } });
    } catch {
      resume(null);
      round.reply(STORE_UNREACHABLE);
    }
  }

  #resume({ round, answers, progressToken }: Retry): void {
    const { id, context } = this.#admitted.call;
    const { bus } = context.services;
    if (!answers && !this.#isAnswered) {
      this.#cancel();
      void bus.emit(toRetry(round), { stopped: true });
      return;
    }

    const heartbeat = setInterval(() => void bus.emit(toRetry(round), {}), HEARTBEAT_MS);
    const stopListening = bus.on(toHolder(id), () => this.#cancel());
    this.#round = {
      notify({ method, params }) {
        if (method !== 'notifications/progress') return bus.emit(toRetry(round), { notification: { method, params } });
        if (progressToken === undefined) return undefined;
        return bus.emit(toRetry(round), { notification: { method, params: { ...params, progressToken } } });
      },
      reply(reply) {
        clearInterval(heartbeat);
        stopListening();
        void bus.emit(toRetry(round), { reply });
      },
    };

    for (const [key, result] of Object.entries(answers ?? {})) {
      this.#questions?.get(key)?.answer({ result: result as JsonObject });
      this.#questions?.delete(key);
    }
    if (this.#final) this.#finish(this.#final);
    else void this.#suspend();
  }
}

/**
 * Hands the client's answers to whichever replica holds the call, and relays what comes of it. If the retry is `refused`,
 * the call is stopped instead, unless it has ended already.
 */
export function resumeSuspended(call: Call, suspended: string, refused: Refused | undefined): Promise<Reply> {
  const { services, request } = call.context;
  const { bus } = services;
  const cancel = (): void => void bus.emit(toHolder(suspended), null);
  request.channel.onCancel = cancel;

  return new Promise((resolve) => {
    const finish = (reply: Reply | undefined): void => {
      clearTimeout(silence);
      stopListening();
      resolve(reply ?? respondRefusal(call, refused ?? { kind: 'refused', refusal: HOLDER_LOST }));
    };
    const silence = setTimeout(finish, 4 * HEARTBEAT_MS, undefined);
    const stopListening = bus.on(toRetry(call.id), ({ notification, reply, stopped }) => {
      silence.refresh();
      return reply || stopped ? finish(reply) : notification && request.channel.notify(notification);
    });
    const answers = refused ? undefined : ((request.params.inputResponses ?? {}) as JsonObject);
    void bus.emit(toHolder(suspended), { round: call.id, answers, progressToken: request.meta.progressToken });
  });
}
