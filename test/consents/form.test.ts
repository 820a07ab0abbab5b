import { ElicitRequestSchema } from '@modelcontextprotocol/sdk/types.js';
import { describe, expect, it, onTestFinished } from 'vitest';
import { connect, ERAS, type Era, rawClient, reasonOf } from '../support/clients.ts';
import { answerForm, CONFIRM, FORMS, formOf, policyWith, textOf, useWorld } from './support.ts';

const world = useWorld();
const ARGS = { amount: 5 };
const REFUND = { name: 'refund', arguments: ARGS };

/** The official client, whose user answers each form with what `respond` resolves to. */
async function person(era: Era, url: string, respond: (message: string) => string | Promise<string>) {
  const client = await connect(era, url, { token: await world.token('ann'), capabilities: FORMS });
  onTestFinished(() => client.close());
  const forms = [];
  client.setRequestHandler(era === '2025' ? ElicitRequestSchema : 'elicitation/create', async ({ params }) => {
    forms.push(params);
    const action = await respond(params.message);
    return action === 'accept' ? { action, content: {} } : { action };
  });
  return { client, forms };
}

describe.each(ERAS)('a confirmation by form, in the era of %s', (era) => {
  it('forwards the call when the user accepts, and asks again the next time', async () => {
    const gateway = await world.gateway(policyWith(CONFIRM));
    const { client, forms } = await person(era, gateway.url, () => 'accept');

    expect(textOf(await client.callTool(REFUND))).toBe('done');
    expect(forms).toMatchObject([{ message: 'Refund 5?', requestedSchema: { type: 'object', properties: {} } }]);
    expect(forms[0].requestedSchema.required).toBeUndefined();

    await client.callTool(REFUND);
    expect([forms.length, world.desk.calls.length]).toEqual([2, 2]);
    const answers = () => gateway.audit().filter(({ method }) => method === 'consent/confirm');
    await expect.poll(answers).toMatchObject(Array(2).fill({ user: 'ann', tool: 'refund', rule: 'sure' }));
  });

  it.each(['decline', 'cancel'])('refuses it on %s', async (action) => {
    const { client } = await person(era, (await world.gateway(policyWith(CONFIRM))).url, () => action);
    expect(reasonOf(await client.callTool(REFUND))).toBe('confirmation');
    expect(world.desk.calls).toEqual([]);
  });

  it('asks several rules in one form, with hidden characters spelled out', async () => {
    const gateway = await world.gateway(policyWith(CONFIRM, '{ tools: refund, confirm: "To {{ args.to }}?" }'));
    const { client, forms } = await person(era, gateway.url, () => 'accept');
    await client.callTool({ name: 'refund', arguments: { amount: 5, to: 'eve\u202eboB' } });
    expect(forms.map(({ message }) => message)).toEqual(['Refund 5?\n\nTo eve[U+202E]boB?']);
    expect(world.desk.calls).toHaveLength(1);
  });

  it('holds nothing while it asks, and judges the call again afterwards', async () => {
    const rules = policyWith(CONFIRM, '{ tools: refund, require: state.open, message: The ticket is closed. }');
    const gateway = await world.gateway(`${rules}
conversation: user.id
state: { open: true }
effects: [{ after: [refund, close_ticket], set: { open: false } }]`);
    const other = await world.client(gateway, 'ann');
    const { client } = await person(era, gateway.url, async () => {
      await other.call('close_ticket');
      return 'accept';
    });

    expect(reasonOf(await client.callTool(REFUND))).toBe('condition');
    expect(world.desk.calls.map((body) => JSON.parse(body).params.name)).toEqual(['close_ticket']);
  });

  it('counts only the confirmed call against a limit, and does not ask past it', async () => {
    const gateway = await world.gateway(policyWith(CONFIRM, '{ id: once, tools: refund, limit: { calls: 1 } }'));
    const actions = ['decline', 'accept'];
    const { client, forms } = await person(era, gateway.url, () => actions.shift());
    const reasons = [];
    for (let turn = 0; turn < 3; turn++) reasons.push(reasonOf(await client.callTool(REFUND)));
    expect(reasons).toEqual(['confirmation', undefined, 'limit']);
    expect(forms).toHaveLength(2);
  });

  it('asks anew when a reload adds a rule while the form is open', async () => {
    const gateway = await world.gateway(policyWith(CONFIRM));
    const { client, forms } = await person(era, gateway.url, async (message) => {
      if (message.includes('Really')) return 'decline';
      await gateway.setPolicy(policyWith(CONFIRM, '{ tools: refund, confirm: "Really?" }'));
      return 'accept';
    });
    expect(reasonOf(await client.callTool(REFUND))).toBe('confirmation');
    expect(forms.map(({ message }) => message)).toEqual(['Refund 5?', 'Refund 5?\n\nReally?']);
    expect(world.desk.calls).toEqual([]);
  });

  it('takes no answer that was not asked for', async () => {
    const client = await world.client(await world.gateway(policyWith(CONFIRM)), 'ann', { era });
    const inputResponses = { 'toolgate/confirm': { action: 'accept', content: {} } };
    const { answer } = await client.request('tools/call', { ...REFUND, inputResponses });
    expect(reasonOf(answer)).toBe('confirmation');
    expect(world.desk.calls).toEqual([]);
  });
});

describe("a form's requestState", () => {
  async function asking() {
    const gateway = await world.gateway(policyWith(CONFIRM, '{ tools: note, confirm: "Refund 5?" }'));
    const client = await world.client(gateway, 'ann', { capabilities: FORMS });
    return { gateway, client, asked: await client.call('refund', ARGS) };
  }

  it('works for one of 50 racing retries', async () => {
    const { client, asked } = await asking();
    const answers = await Promise.all(Array.from({ length: 50 }, () => answerForm(client, asked, ARGS)));
    expect(answers.filter(({ error }) => error?.code === -32602)).toHaveLength(49);
    expect(world.desk.calls).toHaveLength(1);
  });

  it('is no good for other arguments, another tool or another user, nor when altered', async () => {
    const { gateway, client, asked } = await asking();
    const bob = await world.client(gateway, 'bob', { capabilities: FORMS });
    const answers = [
      await answerForm(client, asked, { ...ARGS, to: 'eve' }),
      await answerForm(client, asked, ARGS, 'accept', { name: 'note' }),
      await answerForm(bob, asked, ARGS),
      await answerForm(client, asked, ARGS, 'accept', { requestState: `${asked.result.requestState}A` }),
      await answerForm(client, asked, ARGS, 'accept', { requestState: '' }),
    ];
    expect(answers.map(({ error }) => error?.code)).toEqual(Array(5).fill(-32602));
    expect(world.desk.calls).toEqual([]);
    expect(textOf(await answerForm(client, asked, ARGS))).toBe('done');
  });

  it('confirms nothing without an answer, and an answer nothing without it', async () => {
    const { client, asked } = await asking();
    for (const missing of [{ requestState: undefined }, { inputResponses: undefined }]) {
      expect(formOf(await answerForm(client, asked, ARGS, 'accept', missing)).message).toBe('Refund 5?');
    }
    expect(world.desk.calls).toEqual([]);
  });

  it('cannot turn a decline into an accept', async () => {
    const { client, asked } = await asking();
    await answerForm(client, asked, ARGS, 'decline');
    expect((await answerForm(client, asked, ARGS)).error.code).toBe(-32602);
  });
});

describe('a gateway with auth: none', () => {
  it('confirms by form, and tells other clients why there is no link', async () => {
    const gateway = await world.gateway(policyWith(CONFIRM), {}, { approvals: undefined, auth: 'none' });
    const refused = await (await rawClient('2026', gateway.url, { token: await world.token('ann') })).call(
      'refund',
      ARGS,
    );
    expect(reasonOf(refused)).toBe('confirmation');
    expect(textOf(refused)).toContain('nobody can sign in');
    expect((await fetch(`${gateway.origin}/approvals`, { redirect: 'manual' })).status).toBe(404);

    const { client } = await person('2026', gateway.url, () => 'accept');
    expect(textOf(await client.callTool(REFUND))).toBe('done');
  });
});
