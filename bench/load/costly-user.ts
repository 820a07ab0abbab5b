// One caller who keeps repeating a small but costly call, as a process: costly-user.ts PORT AUTHORIZATION_LINE KIND.
// It prints "started" when it begins, and its calls a second when it ends.
import { check, modernClient, resultOf } from './client.ts';
import { type Connection, openConnection } from './connection.ts';

const SECONDS = 5;
const seen = Array.from({ length: 5000 }, (_, index) => `id-${index}`);

const KINDS = {
  rules: { connections: 32, name: 'lookup_6', args: { ids: Array(300).fill(seen.at(-1)) } },
  redaction: { connections: 32, name: 'spare_19', args: { rows: 900_000 } },
  progress: { connections: 32, name: 'spare_19', args: { steps: 2000, stream: true } },
  state: { connections: 500, name: 'echo', args: {} },
};

export type CostlyKind = keyof typeof KINDS;

const [port, authorization] = [Number(process.argv[2]), String(process.argv[3])];
const { connections, name, args } = KINDS[process.argv[4] as CostlyKind];
const client = modernClient(authorization);

async function call(connection: Connection, tool: string, given: object): Promise<void> {
  const _meta = { 'toolgate/conversation': 'ids', ...('steps' in given && { progressToken: 1 }) };
  const params = { name: tool, arguments: { text: '', ...given }, _meta };
  const reply = await client.request(connection, 'tools/call', params);
  check(!resultOf(reply).isError, 'a result', reply);
}

await call(openConnection(port), 'lookup_5', { ids: seen });
console.log('started');
const start = performance.now();
let calls = 0;
await Promise.all(
  Array.from({ length: connections }, async () => {
    for (const connection = openConnection(port); performance.now() - start < SECONDS * 1000; calls++)
      await call(connection, name, args);
  }),
);
console.log((calls * 1000) / (performance.now() - start));
