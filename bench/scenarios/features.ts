import { check, type Params, type Result, resultOf } from '../load/client.ts';
import { type Act, connectClients, driveClients, repeated, type Workload, workload } from '../load/workloads.ts';
import { format } from '../rig/statistics.ts';
import { FEATURE_TOOLS } from '../subjects/policies.ts';
import { TOOLGATE } from '../subjects/toolgate.ts';
import { rowsOf } from '../upstream/catalog.ts';
import { type Finding, linearGrowth, type Medians, type Run, type Scenario } from './scenario.ts';

const FEW = { connections: 8 };
const QUERIES = ['return the given text', 'spare 17', 'change nothing anywhere', 'look up a status'];

interface Feature {
  work: string;
  usual: Run;
  tenfold: Run;
}

const atSizes = (work: string, size: number, runAt: (name: string, size: number) => Run): Feature => ({
  work,
  usual: runAt(`${work}, usual size`, size),
  tenfold: runAt(`${work}, ten times`, size * 10),
});

const calling = (params: Params, holds: (result: Result) => boolean): Act =>
  repeated('tools/call', params, (reply) => {
    const result = resultOf(reply);
    check(!result.isError && holds(result), 'what the feature gives', reply);
  });

const textOf = ({ content }: Result): string => content?.[0]?.text ?? '';

const onRows = (work: string, tool: string, holds: (text: string) => boolean, contender = TOOLGATE.features): Feature =>
  atSizes(`${work}, result of 20 KB`, 20_000, (name, rows) => {
    const act = calling({ name: tool, arguments: { text: '', rows } }, (result) => holds(textOf(result)));
    return [workload(name, act, FEW), contender];
  });

const hasRows = (text: string): boolean => text.includes('Item number 70');

const secretsInArguments = atSizes('secrets() over all texts of 2 KB of arguments', 4000, (name, bytes) => {
  const params = { name: FEATURE_TOOLS.scanned, arguments: { text: 'clean', edits: rowsOf(bytes) } };
  const act = calling(params, (result) => textOf(result) === 'clean');
  return [workload(name, act, FEW), TOOLGATE.features];
});

/** Each user has this many chats, and names them by their handles. */
const handles = atSizes('a call with a handle, 5 chats for each user', 5, (name, chats) => {
  const echo = (passed: string): Params => ({
    name: 'echo',
    arguments: { text: 'hello', toolgate_conversation: passed },
  });
  const prepare: Workload['prepare'] = async (subject) => {
    const known: string[] = [];
    const clients = await connectClients(subject, 1);
    const act: Act = async (client, connection, turn) => {
      const reply = await client.request(connection, 'tools/call', echo(known[turn % chats] ?? `chat ${turn}`));
      const handle = resultOf(reply)._meta?.['toolgate/state']?.conversation;
      check(handle !== undefined, 'a handle', reply);
      known[turn % chats] = handle;
    };
    await driveClients(subject, clients, act, 1)({ tasks: chats });
    return driveClients(subject, clients, act, FEW.connections);
  };
  return [{ name, prepare }, TOOLGATE.features];
});

const search: Act = async (client, connection, turn) => {
  const params = { name: 'toolgate_find', arguments: { query: QUERIES[turn % QUERIES.length] } };
  const reply = await client.request(connection, 'tools/call', params);
  check(resultOf(reply)._meta?.['toolgate/found']?.[0] !== undefined, 'a tool', reply);
};

const wrapped = calling(
  { name: 'toolgate_call', arguments: { name: 'echo', arguments: { text: 'hello' } } },
  (result) => textOf(result) === 'hello',
);

const onDemand = (work: string, act: Act): Feature =>
  atSizes(`${work}, about 200 tools`, 200, (name, tools) => [
    workload(name, act, FEW),
    tools > 200 ? TOOLGATE.onDemandLarge : TOOLGATE.onDemand,
  ]);

const FEATURES = [
  onRows('no rule', 'echo', hasRows),
  onRows('redact', FEATURE_TOOLS.redacted, (text) => hasRows(text) && text.includes('[redacted: pattern]')),
  onRows('drop', FEATURE_TOOLS.dropped, (text) => hasRows(text) && !text.includes('"price"')),
  onRows('require over every row', FEATURE_TOOLS.required, hasRows),
  onRows('maxSize', FEATURE_TOOLS.cut, (text) => text !== '' && !hasRows(text)),
  onRows('audit.record', 'echo', hasRows, TOOLGATE.recording),
  secretsInArguments,
  handles,
  onDemand('toolgate_call', wrapped),
  onDemand('toolgate_find', search),
];

function growth(medians: Medians, { work, usual, tenfold }: Feature): Finding {
  const [small, large] = [medians(usual).cpuMicros, medians(tenfold).cpuMicros];
  return {
    work,
    measured: `${format(small)} µs; at ten times the size ${format(large)} µs`,
    target: linearGrowth(small, large),
  };
}

export const features: Scenario = {
  runs: FEATURES.flatMap(({ usual, tenfold }) => [usual, tenfold]),
  judge: (medians) => FEATURES.map((feature) => growth(medians, feature)),
};
