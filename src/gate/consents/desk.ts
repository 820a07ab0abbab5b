import type { Identity } from '../../identity/types.ts';
import { answerRecord } from './audit.ts';
import type { Entry, Ledger } from './ledger.ts';
import { pageSettings } from './page-settings.ts';
import { answerBy, hasOneOf, mayAnswer } from './people.ts';
import { type ConsentRequest, openQuestions, type Question } from './request.ts';
import type { ConsentsOptions } from './types.ts';

/** A request as one person may see it. */
export interface Viewing {
  request: ConsentRequest;
  /** What this person can answer now. */
  theirs: Question[];
}

/** What the pages ask. To a person whom it does not concern, a request is as good as absent. */
export interface Desk {
  view(id: string, person: Identity): Promise<Viewing | undefined>;
  /** The requests that this person can answer now, oldest first, read one at a time. */
  waitingFor(person: Identity): AsyncIterable<Viewing>;
  /** Answers those of the `shown` questions that are still theirs to answer. False if none is. */
  answer(id: string, person: Identity, shown: string[], yes: boolean): Promise<boolean>;
}

const mayConcern = ({ caller, awaits }: Entry, { key, user }: Identity): boolean =>
  caller === key || awaits.some((roles) => hasOneOf(roles, user));

const isParty = ({ caller, questions, no }: ConsentRequest, { key }: Identity): boolean =>
  caller.key === key || no?.key === key || questions.some(({ yes }) => yes?.key === key);

function withAnswer(request: ConsentRequest, answered: [Question, ...Question[]], person: Identity, yes: boolean) {
  const answer = answerBy(person, Date.now());
  if (!yes) return { ...request, no: { ...answer, to: answered[0] } };
  const questions = request.questions.map((one) => (answered.includes(one) ? { ...one, yes: answer } : one));
  return { ...request, questions };
}

export function createDesk({ config, policy, telemetry }: ConsentsOptions, ledger: Ledger): Desk {
  const entryOf = async (id: string) => (await ledger.entries()).find((entry) => entry.id === id);

  function questionsFor(request: ConsentRequest, person: Identity): Question[] {
    const current = policy(request.policy);
    return current ? openQuestions(request).filter((question) => mayAnswer(current, request, question, person)) : [];
  }

  return {
    async view(id, person) {
      const entry = await entryOf(id);
      const request = entry && (await ledger.read(entry));
      if (!request) return undefined;
      const theirs = questionsFor(request, person);
      return theirs.length > 0 || isParty(request, person) ? { request, theirs } : undefined;
    },

    async *waitingFor(person) {
      for (const entry of await ledger.entries()) {
        const request = mayConcern(entry, person) ? await ledger.read(entry) : undefined;
        const theirs = request ? questionsFor(request, person) : [];
        if (request && theirs.length > 0) yield { request, theirs };
      }
    },

    async answer(id, person, shown, yes) {
      const entry = await entryOf(id);
      const approvals = pageSettings(config());
      if (!entry || !approvals) return false;

      const answerable = (request: ConsentRequest | undefined) =>
        request?.id === id ? questionsFor(request, person).filter(({ key }) => shown.includes(key)) : [];
      let answered: Question[] = [];
      const { after } = await ledger.change(entry.call, (stored) => {
        answered = answerable(stored);
        const [first, ...others] = answered;
        if (!stored || !first) return stored;
        return { ...withAnswer(stored, [first, ...others], person, yes), expiresAt: Date.now() + approvals.expires };
      });
      if (after) for (const question of answered) telemetry.decided(answerRecord(after, question, person, yes));
      return answered.length > 0;
    },
  };
}
