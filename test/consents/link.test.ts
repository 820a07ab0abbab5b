import { describe, expect, it } from 'vitest';
import { ERAS, post, reasonOf } from '../support/clients.ts';
import { startOidc } from '../support/oidc.ts';
import { AUDIENCE, CONFIRM, linkOf, policyWith, textOf, useWorld } from './support.ts';

const world = useWorld();
const ARGS = { amount: 5, order: 'A-17' };

async function asking(policy = policyWith(CONFIRM), approvals?: object) {
  const gateway = await world.gateway(policy, approvals);
  const ann = await world.client(gateway, 'ann');
  return { gateway, ann, link: linkOf(await ann.call('refund', ARGS)) };
}

describe('a confirmation by link', () => {
  it.each(ERAS)('passes once, in a new session and conversation too (%s)', async (era) => {
    const gateway = await world.gateway(policyWith(CONFIRM));
    const call = async (session: string, args: object = ARGS) =>
      (await world.client(gateway, 'ann', { era, name: 'openai-mcp' })).call('refund', args, {
        'openai/session': session,
      });

    const refused = await call('one');
    expect(reasonOf(refused)).toBe('confirmation');
    expect(textOf(refused)).toContain('Refund 5?');
    expect(linkOf(await call('two'))).toBe(linkOf(refused));

    expect((await world.browser('ann').answer(linkOf(refused))).title).toBe('Confirmed');
    expect(world.desk.calls).toEqual([]);
    expect(textOf(await call('three', { order: 'A-17', amount: 5 }))).toBe('done');
    expect(linkOf(await call('three'))).not.toBe(linkOf(refused));
    expect(world.desk.calls).toHaveLength(1);
  });

  it('is what a client gets that elicits only by URL', async () => {
    const gateway = await world.gateway(policyWith(CONFIRM));
    const ann = await world.client(gateway, 'ann', { capabilities: { elicitation: { url: {} } } });
    expect(linkOf(await ann.call('refund', ARGS))).toContain(gateway.origin);
  });

  it('covers no other arguments, tool or user', async () => {
    const { gateway, ann, link } = await asking(policyWith(CONFIRM.replace('refund', '[refund, note]')));
    await world.browser('ann').answer(link);
    const others = [
      await ann.call('refund', { ...ARGS, order: 'A-18' }),
      await ann.call('refund', { ...ARGS, amount: '5' }),
      await ann.call('refund', { ...ARGS, more: null }),
      await ann.call('note', ARGS),
      await (await world.client(gateway, 'bob')).call('refund', ARGS),
    ];
    expect(new Set([link, ...others.map(linkOf)]).size).toBe(6);
    expect(textOf(await ann.call('refund', ARGS))).toBe('done');
  });

  it('keeps every digit of a long number, and a key named __proto__', async () => {
    const { gateway, ann } = await asking();
    async function call(id: string) {
      const { body, headers } = ann.compose('tools/call', { name: 'refund', arguments: 'ARGS' });
      const args = `{"amount":5,"__proto__":{"id":${id}}}`;
      return (await post(gateway.url, JSON.stringify(body).replace('"ARGS"', args), headers)).answer;
    }
    const page = await world.browser('ann').answer(linkOf(await call('9007199254740993')));
    expect(page.html).toMatch(/__proto__.*9007199254740993/);
    expect(reasonOf(await call('9007199254740992'))).toBe('confirmation');
    expect(textOf(await call('9007199254740993'))).toBe('done');
  });

  it('cannot be seen or given by anyone else, a manager included', async () => {
    const { gateway, ann, link } = await asking();
    const mia = world.browser('mia');
    const [page, absent] = [await mia.open(link), await mia.open(`${gateway.origin}/approvals/${'0'.repeat(32)}`)];
    expect(page.status).toBe(404);
    expect(page.html.replace(link.slice(-32), '0'.repeat(32))).toBe(absent.html);

    const form = await world.browser('ann').fill(link);
    form.set('csrf', (await mia.fill(link)).get('csrf'));
    expect((await mia.open(link, form)).status).toBe(409);
    expect(linkOf(await ann.call('refund', ARGS))).toBe(link);
  });

  it("tells the user's no once, and then asks again", async () => {
    const { ann, link } = await asking();
    expect((await world.browser('ann').answer(link, 'no')).title).toBe('Declined');
    const told = await ann.call('refund', ARGS);
    expect([reasonOf(told), textOf(told)]).toEqual(['confirmation', expect.stringContaining('The user declined')]);
    expect(linkOf(await ann.call('refund', ARGS))).not.toBe(link);
  });

  it('is asked anew when the text would read differently', async () => {
    const { ann, link } = await asking(`${policyWith('{ tools: refund, confirm: "Refund {{ state.total }}?" }')}
state: { total: 10 }
effects: [{ after: note, set: { total: 1000 } }]`);
    const browser = world.browser('ann');
    const staleForm = await browser.fill(link);
    await browser.answer(link);
    await ann.call('note');

    expect(textOf(await ann.call('refund', ARGS))).toContain('Refund 1000?');
    expect((await browser.open(link, staleForm)).status).toBe(409);
    await browser.answer(link);
    expect(textOf(await ann.call('refund', ARGS))).toBe('done');
  });

  it('is not used up by a retry that another rule refuses', async () => {
    const { gateway, ann, link } = await asking();
    await world.browser('ann').answer(link);
    await gateway.setPolicy(policyWith(CONFIRM, '{ tools: refund, require: args.amount < 0 }'));
    expect(reasonOf(await ann.call('refund', ARGS))).toBe('condition');
    await gateway.setPolicy(policyWith(CONFIRM));
    expect(textOf(await ann.call('refund', ARGS))).toBe('done');
  });

  it('is not offered to a user who could not sign in on the page', async () => {
    const other = await startOidc();
    const auth = [world.oidc, other].map(({ issuer }) => ({ issuer, audience: AUDIENCE }));
    const gateway = await world.gateway(policyWith(CONFIRM), { issuer: world.oidc.issuer }, { auth });
    const client = await world.client(gateway, 'ann', { token: await other.mint('ann', AUDIENCE) });
    expect(textOf(await client.call('refund', ARGS))).toContain('another identity provider');
    await other.stop();
  });
});

describe('the bounds on requests', () => {
  it('caps them per user and overall, under a race too, and frees the place of one that is used', async () => {
    const gateway = await world.gateway(policyWith(CONFIRM), { pending: { perUser: 3, total: 4 } });
    const [ann, bob] = [await world.client(gateway, 'ann'), await world.client(gateway, 'bob')];
    const answers = await Promise.all(Array.from({ length: 20 }, (_, amount) => ann.call('refund', { amount })));
    expect(answers.filter((answer) => textOf(answer).includes('approvals.pending.perUser'))).toHaveLength(17);

    const link = linkOf(await bob.call('refund', { amount: 1 }));
    expect(textOf(await bob.call('refund', { amount: 2 }))).toContain('approvals.pending.total');
    await world.browser('bob').answer(link);
    expect(textOf(await bob.call('refund', { amount: 1 }))).toBe('done');
    expect(linkOf(await bob.call('refund', { amount: 2 }))).not.toBe(link);
  });

  it('names the limit on arguments', async () => {
    const { ann } = await asking(undefined, { argumentSize: '1KiB' });
    expect(textOf(await ann.call('refund', { amount: 1, why: 'é'.repeat(600) }))).toContain('approvals.argumentSize');
  });
});
