import { atOnce, type Pace } from '../common/fair-share.ts';
import type { FactReading, FactRequest, NeedsFacts, Situation } from '../policy/index.ts';

export interface FactPort {
  /** Never rejects: a fact that cannot be read is `unavailable`. */
  read(fact: FactRequest): Promise<FactReading>;
  /** A reading that is recent enough to use without asking. Calls have none; lists and hints do. */
  recent?(fact: FactRequest): FactReading | undefined;
}

/** What an inquiry needs of the outside. */
export interface InquiryPorts {
  facts: FactPort;
  /** Holds each question to the user's share of the thread. Without it, each is answered at once. */
  pace?: Pace;
}

/** Puts questions to the policy, and reads the facts that they turn out to need, each once. */
export class Inquiry {
  readonly situation: Situation;
  /** The facts that had to be read, by key. */
  readonly readings: Map<string, FactReading>;
  readonly #facts: FactPort;
  readonly #pace: Pace;

  constructor(
    given: Omit<Situation, 'fact'>,
    { facts, pace = atOnce }: InquiryPorts,
    readings = new Map<string, FactReading>(),
  ) {
    const { user, conversation, memory, now, startedAt, listedName } = given;
    const fact = (request: FactRequest) => readings.get(request.key) ?? facts.recent?.(request);
    this.situation = { user, conversation, memory, now, startedAt, listedName, fact };
    this.readings = readings;
    this.#facts = facts;
    this.#pace = pace;
  }

  /** The answer comes at once if it needs no fact, and the user has time left. */
  ask<T extends { kind: string }>(question: (situation: Situation) => T | NeedsFacts): T | Promise<T> {
    return this.#pace(() => this.#answer(question)) as T | Promise<T>;
  }

  #answer<T extends { kind: string }>(question: (situation: Situation) => T | NeedsFacts): T | Promise<T> {
    const answer = question(this.situation);
    if (answer.kind !== 'needs') return answer as T;
    const read = async (fact: FactRequest) => this.readings.set(fact.key, await this.#facts.read(fact));
    return Promise.all((answer as NeedsFacts).facts.map(read)).then(() => this.ask(question));
  }
}
