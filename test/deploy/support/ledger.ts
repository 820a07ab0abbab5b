import { setTimeout as sleep } from 'node:timers/promises';
import { McpServer } from '@modelcontextprotocol/server';
import { z } from 'zod';
import { listen } from '../../../src/demo/servers/listen.ts';
import { withSessions } from '../../../src/demo/servers/sessions.ts';
import { atEnd } from './processes.ts';

export const LEDGER_POLICY = `
upstreams: [ledger]
state: { booked: 0 }
allow: { tools: "*" }
rules:
  - { tools: book, require: args.number == state.booked }
effects:
  - { after: book, set: { booked: state.booked + 1 } }
`;

/**
 * An upstream that keeps its own record. `book` notes an entry, and `LEDGER_POLICY` lets a conversation's through only
 * in the order of their numbers, so a lost effect shows as a refusal. `hold` answers when the test calls `held[n]`.
 */
export async function startLedger() {
  const entries: string[] = [];
  const held: (() => void)[] = [];
  const done = { content: [{ type: 'text' as const, text: 'done' }] };

  const { url, close } = await listen(
    withSessions(() => {
      const server = new McpServer({ name: 'ledger', version: '1.0.0' });
      const inputSchema = z.object({ account: z.string(), number: z.number() });
      server.registerTool('book', { inputSchema }, ({ account, number }) => {
        entries.push(`${account} ${number}`);
        return sleep(20, done);
      });
      server.registerTool('hold', {}, () => new Promise((resolve) => held.push(() => resolve(done))));
      return server;
    }),
  );
  atEnd(close);
  return { url, entries, held };
}
