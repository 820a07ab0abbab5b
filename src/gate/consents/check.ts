import type { ApprovalsConfig } from '../../config/approvals.ts';
import type { Config } from '../../config/schema.ts';
import { stringifyJson } from '../../mcp/json.ts';
import type { Refusal } from '../../policy/types.ts';
import { answerRecord } from './audit.ts';
import { type Draft, digestOf, draftOf, formFor, nextRequest } from './draft.ts';
import { type Ledger, TooManyPending } from './ledger.ts';
import { pageSettings } from './page-settings.ts';
import { denied, noLink, waiting } from './refusals.ts';
import { isAgreed, isConfirmation, linkTo, openQuestions, type Question } from './request.ts';
import type { CheckConsent, ConsentCall, ConsentStatus, ConsentsOptions } from './types.ts';

/** The settings of the pages, if this call can be answered there. */
function pagesFor(config: Config, call: ConsentCall, first: Question): ApprovalsConfig | Refusal {
  const approvals = pageSettings(config);
  const { identity, permit } = call;
  if (!approvals) return noLink(first, 'nobody can sign in to this gateway (auth: none)');
  if (isConfirmation(first) && identity.issuer !== approvals.issuer) {
    return noLink(first, "the page signs people in at another identity provider than the user's (approvals.issuer)");
  }
  if (Buffer.byteLength(stringifyJson(permit.args ?? {})) > approvals.argumentSize) {
    return noLink(first, `its arguments are larger than ${approvals.argumentSize} bytes (approvals.argumentSize)`);
  }
  return approvals;
}

export function createCheck({ config, telemetry, publicUrl }: ConsentsOptions, ledger: Ledger): CheckConsent {
  async function checkStored(call: ConsentCall, draft: Draft, { expires }: ApprovalsConfig): Promise<ConsentStatus> {
    const name = digestOf(draft);
    const { before, after } = await ledger.change(name, (stored) => nextRequest(stored, draft, call, expires));
    if (before?.no) return denied(before, before.no.to);
    if (!after) return formFor(draft.questions);

    const [open, ...others] = openQuestions(after);
    if (!open) return { kind: 'given', spend: () => spend(name, after.id) };
    if (isConfirmation(open) && call.canElicit) return formFor(draft.questions);
    return waiting(after, [open, ...others], linkTo(publicUrl, after));
  }

  async function spend(name: string, id: string): Promise<boolean> {
    const { before, after } = await ledger.change(name, (stored) =>
      stored?.id === id && isAgreed(stored) ? undefined : stored,
    );
    return before !== after;
  }

  return async (call) => {
    const draft = draftOf(call);
    for (const question of draft.questions) {
      if (question.yes) telemetry.decided(answerRecord(draft, question, call.identity, true));
    }

    const forPage = draft.questions.filter((question) => !(call.canElicit && isConfirmation(question)));
    const [first] = openQuestions({ questions: forPage });
    if (!first) {
      // Nothing is stored for a form alone: its answer works once, and comes with the very call that it is for.
      return openQuestions(draft).length > 0 ? formFor(draft.questions) : { kind: 'given', spend: async () => true };
    }

    const pages = pagesFor(config(), call, first);
    if ('kind' in pages) return pages;
    try {
      return await checkStored(call, draft, pages);
    } catch (error) {
      if (error instanceof TooManyPending) return noLink(first, error.message);
      throw error;
    }
  };
}
