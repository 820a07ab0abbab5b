import type { JsonObject } from '../../mcp/json.ts';
import { type Answer, ErrorCode, type Message, rpcError } from '../../mcp/protocol.ts';
import { STORE_UNREACHABLE } from '../refusals.ts';
import { UNANSWERED } from '../relayed.ts';
import type { Channel, Reply } from '../request.ts';
import type { Call } from './call.ts';
import { HEARTBEAT_MS, parkedCall, type Resumption, waitingRound } from './resume.ts';
import { inputRequired } from './rounds.ts';

/** The client's request that is open now: the first, or a retry in any replica. */
interface OpenRound {
  notify(notification: Message): Promise<void> | undefined;
  reply(reply: Reply): void;
}

/**
 * Runs a call for a client that can be asked only by `input_required`. If the upstream asks something while it works,
 * the round ends with that question and the call stays parked here, until a retry brings the answer.
 */
export const withParking = (call: Call, run: (call: Call) => Promise<Reply>): Promise<Reply> =>
  new Promise((reply, reject) => {
    const first = call.channel;
    const parking = new Parking(call, first, { notify: (notification) => first.notify(notification), reply });
    first.onCancel = () => parking.cancel();
    call.channel = parking;
    run(call).then((final) => parking.finish(final), reject);
  });

class Parking implements Channel {
  readonly streams = true;
  cancelled = false;
  onCancel?: () => void;

  readonly #call: Call;
  readonly #first: Channel;
  #round: OpenRound | undefined;
  #questions?: Map<string, { request: Message; answer(answer: Answer): void }>;
  #asked = 0;
  #final?: Reply;

  constructor(call: Call, first: Channel, round: OpenRound) {
    this.#call = call;
    this.#first = first;
    this.#round = round;
  }

  get gone(): boolean {
    return this.#first.gone;
  }

  notify(notification: Message): Promise<void> | undefined {
    return this.#round?.notify(notification);
  }

  async ask(request: Message): Promise<Answer> {
    if (this.cancelled) return UNANSWERED;
    const { endpoint, request: first } = this.#call.visit;
    const { parked } = endpoint.services;
    const full = parked.take(first.identity.key);
    if (full) return rpcError(ErrorCode.internal, `Too many questions wait for an answer (${full})`);
    return new Promise<Answer>((answer) => {
      this.#questions ??= new Map();
      this.#questions.set(`request-${++this.#asked}`, { request, answer });
      void this.#park();
    }).finally(() => parked.release(first.identity.key));
  }

  finish(final: Reply): void {
    this.#final = final;
    this.#dropQuestions();
    this.#round?.reply(final);
    this.#round = undefined;
  }

  cancel(): void {
    this.cancelled = true;
    this.#dropQuestions();
    this.onCancel?.();
  }

  #dropQuestions(): void {
    for (const { answer } of this.#questions?.values() ?? []) answer(UNANSWERED);
    this.#questions?.clear();
  }

  /** Ends the open round, if there is one, with the questions that wait. */
  async #park(): Promise<void> {
    const round = this.#round;
    if (!round || !this.#questions?.size) return;
    this.#round = undefined;

    const { bus, limits } = this.#call.visit.endpoint.services;
    const parked = this.#call.audit.id;
    const resume = (resumption: Resumption | null): void => {
      clearTimeout(timer);
      stopListening();
      if (resumption) this.#resume(resumption);
      else this.cancel();
    };
    const timer = setTimeout(resume, limits.answerWithin, null).unref();
    const stopListening = bus.on(parkedCall(parked), resume);

    const inputRequests = Object.fromEntries([...this.#questions].map(([key, { request }]) => [key, request]));
    try {
      round.reply({ result: await inputRequired(this.#call, inputRequests, { parked, tolls: this.#call.tolls }) });
    } catch {
      resume(null);
      round.reply(STORE_UNREACHABLE);
    }
  }

  #resume({ round, answers, progressToken }: Resumption): void {
    const { bus } = this.#call.visit.endpoint.services;
    const heartbeat = setInterval(() => void bus.emit(waitingRound(round), {}), HEARTBEAT_MS);
    const stopListening = bus.on(parkedCall(this.#call.audit.id), () => this.cancel());
    this.#round = {
      notify({ method, params }) {
        if (method !== 'notifications/progress')
          return bus.emit(waitingRound(round), { notification: { method, params } });
        if (progressToken === undefined) return undefined;
        return bus.emit(waitingRound(round), { notification: { method, params: { ...params, progressToken } } });
      },
      reply(reply) {
        clearInterval(heartbeat);
        stopListening();
        void bus.emit(waitingRound(round), { reply });
      },
    };

    for (const [key, result] of Object.entries(answers)) {
      this.#questions?.get(key)?.answer({ result: result as JsonObject });
      this.#questions?.delete(key);
    }
    if (this.#final) this.finish(this.#final);
    else void this.#park();
  }
}
