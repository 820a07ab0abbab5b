import { randomUUID } from 'node:crypto';
import type { Topic } from '../../gate/bus.ts';
import type { Services } from '../../gate/endpoint.ts';
import { UNANSWERED } from '../../gate/relayed.ts';
import type { Channel } from '../../gate/request.ts';
import { stringifyJson } from '../../mcp/json.ts';
import type { Answer, Message } from '../../mcp/protocol.ts';
import type { Responder } from '../responder.ts';
import { requestForLegacy } from './translate.ts';

// Answers come in requests of their own, which any replica may get.
export const answered = (session: string, id: unknown): Topic<Answer> => `answer:${session}:${stringifyJson(id)}`;

/** Talks to a 2025-era client during one request. Messages go out on its stream, and answers come in other requests. */
export class LegacyChannel implements Channel {
  cancelled = false;
  onCancel?: () => void;
  readonly session: string;

  readonly #services: Services;
  readonly #responder: Responder;
  #giveUps?: Set<() => void>;

  constructor(services: Services, responder: Responder, session: string) {
    this.#services = services;
    this.#responder = responder;
    this.session = session;
  }

  get streams(): boolean {
    return this.#responder.streams;
  }

  get gone(): boolean {
    return this.cancelled || this.#responder.gone;
  }

  notify(notification: Message): Promise<void> | undefined {
    return this.streams && !this.cancelled ? this.#responder.send(notification) : undefined;
  }

  received(piece: Buffer | string): Promise<void> | undefined {
    return this.#responder.received(piece);
  }

  async ask(request: Message): Promise<Answer> {
    if (!this.streams || this.gone) return UNANSWERED;
    const { bus, limits } = this.#services;
    const id = randomUUID();
    if (!this.#giveUps) this.#responder.whenClosed(() => this.giveUpQuestions());

    return new Promise((resolve) => {
      const finish = (answer: Answer): void => {
        clearTimeout(timer);
        stopListening();
        this.#giveUps?.delete(giveUp);
        resolve(answer);
      };
      const giveUp = (): void => {
        void this.notify({ method: 'notifications/cancelled', params: { requestId: id } });
        finish(UNANSWERED);
      };
      const timer = setTimeout(giveUp, limits.answerWithin);
      const stopListening = bus.on(answered(this.session, id), finish);
      this.#giveUps = (this.#giveUps ?? new Set()).add(giveUp);
      void this.#responder.send({ id, ...requestForLegacy(request, id) });
    });
  }

  cancel(): void {
    this.cancelled = true;
    this.giveUpQuestions();
    this.onCancel?.();
  }

  giveUpQuestions(): void {
    for (const giveUp of this.#giveUps ?? []) giveUp();
  }
}
